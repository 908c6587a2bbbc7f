package scheduler

import (
	"slices"
	"sync"
	"time"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// pilotWait is how long a retry waits for Slurm to lend another host. The others may all be drained.
const pilotWait = 30 * time.Minute

// failuresOn counts how often a job has failed on a node.
func failuresOn(name string, d *job.Demand) int {
	count := 0
	for _, failed := range d.FailedOn {
		if failed == name {
			count++
		}
	}
	return count
}

// fewestFailures returns how often a job has failed on the node where it has
// failed least, of those that could run it now or once they are idle. A retry
// waits for such a node, since trying the same one again would prove nothing.
func fewestFailures(d *job.Demand, v *health.Verdict) int {
	fewest := len(d.FailedOn)
	for i := 0; i < len(v.Nodes) && fewest > 0; i++ {
		n := &v.Nodes[i]
		reachable := n.Available() || n.Away() && v.At.Sub(d.FailedAt) < pilotWait
		if reachable && n.Suits(d) && n.Bar(d.Traits, d.Purpose) == nil {
			fewest = min(fewest, failuresOn(n.Name, d))
		}
	}
	return fewest
}

// repeatsOn counts the other repeats of a job's point that a node has had.
func repeatsOn(name string, d *job.Demand) int {
	count := 0
	for _, used := range d.RepeatsOn {
		if used == name {
			count++
		}
	}
	return count
}

// fewestRepeats is like fewestFailures for the other repeats of a job's point, among the nodes where the job has
// failed least. A repeat waits for such a node, since the spread is meant to show how nodes differ too.
func fewestRepeats(d *job.Demand, v *health.Verdict, fewestFailures int) int {
	fewest := len(d.RepeatsOn)
	for i := 0; i < len(v.Nodes) && fewest > 0; i++ {
		n := &v.Nodes[i]
		if n.Available() && n.Suits(d) && n.Bar(d.Traits, d.Purpose) == nil && failuresOn(n.Name, d) <= fewestFailures {
			fewest = min(fewest, repeatsOn(n.Name, d))
		}
	}
	return fewest
}

// bestNode picks one of some idle nodes for a single-node job, or nil.
func (p *pass) bestNode(d *job.Demand, idle []*node.Node) (best *node.Node) {
	if len(idle) == 0 {
		return nil
	}
	fewest := fewestFailures(d, p.Verdict)
	repeats := fewestRepeats(d, p.Verdict, fewest)
	stock := stockFor(d)
	most := -1
	for _, n := range idle {
		if !eligible(n, d) || failuresOn(n.Name, d) > fewest || repeatsOn(n.Name, d) > repeats || p.lentForGang(n) {
			continue
		}
		if stocked := stock(n); stocked > most {
			best = n
			most = stocked
		}
	}
	return best
}

// stockFor returns a function that rates a node by what it has of a job's inputs.
// The weights, which can be 1.5 TB, count for more than the image.
func stockFor(d *job.Demand) func(*node.Node) int {
	model := job.RepoInput("model", d.Model)
	image := sync.OnceValue(func() job.Input { return job.ImageInput(d.Image) })
	return func(n *node.Node) int {
		stocked := 0
		if n.Facts.Has(model) {
			stocked += 2
		}
		if len(n.Facts.Staged) > 0 && slices.Contains(n.Facts.Staged, image()) {
			stocked++
		}
		return stocked
	}
}

// lentForGang reports whether a node is one of several that Slurm lent at once, and a gang could use them.
// Their pilots arrive one by one, and the first must not be given other work. A probe shows only with its own host.
func (p *pass) lentForGang(n *node.Node) bool {
	pilot := n.Facts.Pilot
	if pilot == nil || pilot.Hosts < 2 {
		return false
	}
	if p.arrivedIn(pilot.Job) < pilot.Hosts {
		return true
	}
	return slices.ContainsFunc(p.gangs, func(d *job.Demand) bool {
		placed := slices.ContainsFunc(p.assignments, func(a Assignment) bool { return a.Job == d })
		return !placed && d.Hosts() > 1 && d.Hosts() <= pilot.Hosts && eligible(n, d)
	})
}

// arrivedIn counts the nodes whose latest pilot is one of a Slurm job's.
func (p *pass) arrivedIn(slurmJob string) int {
	count := 0
	for i := range p.Nodes {
		if pilot := p.Nodes[i].Facts.Pilot; pilot != nil && pilot.Job == slurmJob {
			count++
		}
	}
	return count
}
