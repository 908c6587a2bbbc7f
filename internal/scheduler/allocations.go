package scheduler

import (
	"slices"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// allocations returns what Slurm should lend for the gangs that are not about to start. Each gets one
// allocation, since separate pilots would hold their hosts, and then exit, while waiting for each other.
func allocations(v *health.Verdict, queue []*job.Demand, starting []Assignment, offer Offer) []node.Allocation {
	arriving, held := presentAllocations(v)
	room := offer.GangHosts - held
	p := &pass{Verdict: v}
	queue = p.firstOfEachServer(queue)
	turns := nextUnderHolds(v.Holds, queue)

	var wanted []node.Allocation
	for _, d := range queue {
		starts := slices.ContainsFunc(starting, func(a Assignment) bool { return a.Job == d })
		if d.Needs.Gang == nil || starts || d.Hosts() > offer.GangHosts || v.Outage.Stops(d.Traits) || p.heldBack(d, turns) {
			continue
		}
		if i := slices.IndexFunc(arriving, func(hosts int) bool { return hosts >= d.Hosts() }); i >= 0 {
			arriving = slices.Delete(arriving, i, i+1)
			continue
		}
		if d.Hosts() > room {
			break // smaller gangs would use up the room that this one is waiting for
		}
		room -= d.Hosts()
		wanted = append(wanted, node.Allocation{Hosts: d.Hosts(), OneDomain: d.Needs.Gang.OneDomain, Exclude: unfitForGang(v, d)})
	}
	return wanted
}

// presentAllocations returns the sizes of the multi-host Slurm jobs whose pilots are
// there and have no work, smallest first, and how many hosts all such jobs hold.
func presentAllocations(v *health.Verdict) (unused []int, held int) {
	sizes := map[string]int{}
	busy := map[string]bool{}
	for i := range v.Nodes {
		n := &v.Nodes[i]
		pilot := n.Facts.Pilot
		if n.Online && pilot != nil && pilot.Hosts > 1 {
			sizes[pilot.Job] = pilot.Hosts
			busy[pilot.Job] = busy[pilot.Job] || n.Running != nil
		}
	}
	for slurmJob, hosts := range sizes {
		held += hosts
		if !busy[slurmJob] {
			unused = append(unused, hosts)
		}
	}
	slices.Sort(unused)
	return unused, held
}

// unfitForGang returns the known hosts that a gang's allocation should not have. A host that was
// named in its failures is among them for a while, after which the pool may have no other to give.
func unfitForGang(v *health.Verdict, d *job.Demand) []string {
	hosts := []string{}
	for i := range v.Nodes {
		n := &v.Nodes[i]
		justFailed := failuresOn(n.Name, d) > 0 && v.At.Sub(d.FailedAt) < pilotWait
		if justFailed || !usable(n, d, v.At) {
			hosts = append(hosts, n.Name)
		}
	}
	return hosts
}
