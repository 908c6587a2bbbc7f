package plan

import "time"

// ReleaseWait is how long a member that is prepared waits for its gang's release. It
// is longer than another member may take to pull an image, download weights and build Dynamo.
const ReleaseWait = 12 * time.Hour

// IsFollower reports whether the plan is for a member of a gang other than its head.
// Such a plan has no Limit of its own: it lasts for as many loads as the head is given.
func (p *Plan) IsFollower() bool { return p.Member != nil && p.Member.Head == nil }

// startLimit is how long a head may wait for its gang, from its own preparation to the first load.
func (m *Member) startLimit() Seconds {
	if m == nil || m.Head == nil {
		return 0
	}
	total := In(ReleaseWait)
	for _, check := range m.Head.Ready {
		total += check.Timeout
	}
	return total
}
