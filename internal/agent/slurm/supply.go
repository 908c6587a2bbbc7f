package slurm

import (
	"cmp"
	"slices"

	"gpusweep/internal/api"
)

// maxFailures is how many failed pilots stop more being submitted. Slurm
// forgets a job some minutes after its end, and the launcher then tries again.
const maxFailures = 3

// A pilot is one of the launcher's batch jobs.
type pilot struct {
	id    string
	state string
	// host is where it runs, or "" while it waits.
	host string
	// pinnedTo is the host that it was submitted for, or "" if any will do.
	pinnedTo string
}

func (p pilot) pending() bool { return p.state == "PENDING" }
func (p pilot) running() bool { return p.state == "RUNNING" }
func (p pilot) failed() bool  { return p.state == "FAILED" }

// active reports whether the pilot holds a host, or waits for one.
func (p pilot) active() bool {
	return slices.Contains([]string{"PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "COMPLETING"}, p.state)
}

// A cluster maps each of Slurm's hosts to whether it is in service.
type cluster map[string]bool

// The changes are what a launcher is to do to its pilots.
type changes struct {
	// cancel lists the waiting pilots that are no longer wanted.
	cancel []string
	// keepWaiting lists the waiting pilots that are wanted on any host but the excluded.
	keepWaiting []string
	// exclude lists the hosts that such pilots must not get.
	exclude []string
	// submitOn lists the hosts that each need a new pilot.
	submitOn []string
	// submitAnywhere is how many new pilots may have any host but the excluded.
	submitAnywhere int
	// failed lists the pilots that have just failed. Too many stop all submissions.
	failed []pilot
}

// planChanges compares the pilots that exist with those that the orchestrator wants.
// maxPilots bounds the pilots for any host and, apart from those, the pinned ones.
func planChanges(pilots []pilot, wanted api.Wanted, hosts cluster, maxPilots int) changes {
	var c changes
	var failedHosts []string
	for _, p := range pilots {
		if p.failed() {
			c.failed = append(c.failed, p)
			failedHosts = append(failedHosts, p.host)
		}
	}
	c.exclude = hosts.known(slices.Concat(wanted.Exclude, failedHosts))

	// These four count down as the active pilots are gone through.
	unserved := slices.DeleteFunc(slices.Clone(wanted.Hosts), func(host string) bool {
		return !hosts[host] || slices.Contains(failedHosts, host)
	})
	missing := wanted.Pilots
	roomAnywhere, roomPinned := maxPilots, maxPilots

	for _, p := range bySeniority(pilots) {
		if p.pinnedTo != "" {
			roomPinned--
			if p.pending() && !slices.Contains(unserved, p.pinnedTo) {
				c.cancel = append(c.cancel, p.id)
			}
		} else {
			roomAnywhere--
			if p.pending() && missing > 0 {
				c.keepWaiting = append(c.keepWaiting, p.id)
			} else if p.pending() {
				c.cancel = append(c.cancel, p.id)
			}
			// The orchestrator has already allowed for the pilots that are taking work.
			if !slices.Contains(wanted.Present, p.host) {
				missing--
			}
		}
		unserved = slices.DeleteFunc(unserved, func(host string) bool { return host == p.pinnedTo || host == p.host })
	}

	if len(c.failed) >= maxFailures {
		return c
	}
	c.submitOn = unserved[:max(min(len(unserved), roomPinned), 0)]
	if len(c.exclude) < len(hosts) {
		c.submitAnywhere = max(min(missing, roomAnywhere), 0)
	}
	return c
}

// known returns those of some hosts that Slurm has, sorted and once each. sbatch refuses any other.
func (c cluster) known(hosts []string) (found []string) {
	for _, host := range hosts {
		if _, exists := c[host]; exists {
			found = append(found, host)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// bySeniority returns the active pilots: first those with a host, then those that have waited longest.
func bySeniority(pilots []pilot) []pilot {
	var placed, waiting []pilot
	for _, p := range pilots {
		switch {
		case !p.active():
		case p.host != "":
			placed = append(placed, p)
		default:
			waiting = append(waiting, p)
		}
	}
	// Slurm numbers its jobs in order, so the shorter id is the older.
	slices.SortFunc(waiting, func(a, b pilot) int {
		return cmp.Or(cmp.Compare(len(a.id), len(b.id)), cmp.Compare(a.id, b.id))
	})
	return append(placed, waiting...)
}
