package health

import "time"

// A Policy holds the thresholds. Scores are in bits of evidence that a node
// breaks half of what would have passed.
type Policy struct {
	// ChanceFailure is the least failure rate assumed of any work, so that one failure is never proof.
	ChanceFailure float64
	// SuspectAt is the score that makes a node suspect. Two failures that no peer has reach it.
	SuspectAt float64
	// SuspectAsMemberAt makes a node suspect for a gang's trait, where no failure has named it.
	// Three failed gangs in a row reach it. Two can share just one host by chance.
	SuspectAsMemberAt float64
	// QuarantineAt is the score that can quarantine a node. Four such failures reach it.
	QuarantineAt float64
	// Confirmations is how many of a node's failed jobs must pass elsewhere before it is quarantined.
	Confirmations int
	// SuspectFor is how long a suspect node waits for its confirmations before it is cleared.
	SuspectFor time.Duration

	// FirstWait is the time from a quarantine to its probation. It doubles with each failed probation, up to MaxWait.
	FirstWait time.Duration
	MaxWait   time.Duration
	// WrongReadmission is the accepted chance that a bad node passes probation.
	WrongReadmission float64
	// ProbeBudget is the time per node per day that a pool may spend on probes.
	ProbeBudget time.Duration

	// OutageWindow is how close together failures must be to look like one event.
	OutageWindow time.Duration
	// VoidBefore is how long before a pause an incident's void failures begin, since the
	// first victims of an outage can be that far apart.
	VoidBefore time.Duration
	// IncidentRetry is the time between two tries of a good job during an incident.
	IncidentRetry time.Duration

	// ReferenceEvery is how often each node runs the pool's reference job.
	ReferenceEvery time.Duration
	// SlowBelow is the share of the pool's norm under which a node is slow.
	// The gap is over three times the usual noise.
	SlowBelow float64
}

// Default is the policy that the simulated scenarios were measured with.
var Default = Policy{
	ChanceFailure:     0.04,
	SuspectAt:         7,
	SuspectAsMemberAt: 9,
	QuarantineAt:      13,
	Confirmations:     2,
	SuspectFor:        6 * time.Hour,
	FirstWait:         2 * time.Hour,
	MaxWait:           8 * time.Hour,
	WrongReadmission:  0.01,
	ProbeBudget:       6 * time.Hour,
	OutageWindow:      30 * time.Minute,
	VoidBefore:        time.Hour,
	IncidentRetry:     10 * time.Minute,
	ReferenceEvery:    12 * time.Hour,
	SlowBelow:         0.9,
}

// severalNodes is the fewest nodes among which a norm, an outage or a failure that they share means anything.
const severalNodes = 3
