package scheduler

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// maxExamples keeps a reason readable in a large pool.
const maxExamples = 3

func candidates(d *job.Demand, fleet []node.Node) iter.Seq[*node.Node] {
	return func(yield func(*node.Node) bool) {
		for i := range fleet {
			if n := &fleet[i]; n.Serves(d.Runner) && d.Allows(n.Name) && !yield(n) {
				return
			}
		}
	}
}

func examples(reasons []string) string {
	if extra := len(reasons) - maxExamples; extra > 0 {
		reasons = append(reasons[:maxExamples], fmt.Sprintf("and %d more", extra))
	}
	return strings.Join(reasons, "; ")
}

// Impossible returns why no known node of the job's pool could ever hold it,
// with the figures, or "". A pool with no nodes may yet get one that can.
func Impossible(d *job.Demand, fleet []node.Node) string {
	var reasons []string
	for n := range candidates(d, fleet) {
		lack := n.Facts.Lacks(d.Needs)
		if lack == "" {
			return ""
		}
		reasons = append(reasons, fmt.Sprintf("on %s it %s", n.Name, lack))
	}
	if reasons == nil {
		return ""
	}
	return fmt.Sprintf("no node of %s can hold this job: %s", d.Runner, examples(reasons))
}

// WhyWaiting says what a queued job is waiting for.
func WhyWaiting(d *job.Demand, fleet []node.Node, pools map[string]health.Status) string {
	nodes := slices.Collect(candidates(d, fleet))
	if !slices.ContainsFunc(nodes, func(n *node.Node) bool { return n.Online }) {
		if slices.ContainsFunc(nodes, func(n *node.Node) bool { return n.Away() && n.Suits(d) && n.Bar(d.Traits, d.Purpose) == nil }) {
			return fmt.Sprintf("waiting for Slurm to start a pilot of %s; agent slurm says how that is going", d.Runner)
		}
		if len(d.Only)+len(d.Except) > 0 {
			return fmt.Sprintf("pool %s has no live node among those that the sweep allows", d.Runner)
		}
		return fmt.Sprintf("pool %s has no live node; start one with: agent run --label %[1]s", d.Runner)
	}
	var reasons []string
	for _, n := range nodes {
		status := pools[n.Pool]
		hold := slices.IndexFunc(status.Holds, func(h health.Hold) bool { return h.Covers(d.Arm, d.Image) })
		switch bar := n.Bar(d.Traits, d.Purpose); {
		case bar != nil:
			reasons = append(reasons, fmt.Sprintf("%s is %s", n.Name, bar.State))
		case n.Away():
			reasons = append(reasons, n.Name+" has no pilot")
		case !n.Online:
			reasons = append(reasons, n.Name+" is offline")
		case !eligible(n, d):
			reasons = append(reasons, fmt.Sprintf("%s: %s", n.Name, cmp.Or(n.Facts.Unready, "the job "+n.Misses(d))))
		case status.Outage.State != "":
			return status.Outage.Evidence
		case hold >= 0 && d.Purpose == job.Work:
			return status.Holds[hold].Evidence
		case len(d.FailedOn) > 0:
			return fmt.Sprintf("waiting for a free node of %s, after failing on %s", d.Runner, strings.Join(d.FailedOn, ", "))
		default:
			return "waiting for a free node of " + d.Runner
		}
	}
	return fmt.Sprintf("no node of %s can take it now: %s", d.Runner, examples(reasons))
}
