package strategy

import (
	"fmt"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

// A node is slow if in each of its latest slowRuns runs, users got less than slowBelow of the speed that they got
// at the same point on other nodes. Throughput would not tell, since that of an open loop follows its load.
const (
	slowRuns  = 3
	slowBelow = 0.89
)

// unsoundNodes returns the nodes whose runs would mislead a search: one that alone fails what others pass, one
// that has become slow, and a stand-in or a host without images among real ones.
func unsoundNodes(trials runs) map[string]bool {
	trials = trials.only(func(t trial) bool { return t.Point.Endpoint == "" })
	unsound := map[string]bool{}
	isSlow := map[job.ID]bool{} // only for the runs that can be compared
	for _, arm := range trials.byArm() {
		for _, point := range runs(arm).byLevel() {
			passed := point.trusted()
			failedOn := point.only(func(t trial) bool { return t.State == job.Failed }).nodes()
			if len(failedOn) == 1 && len(passed.apartFrom(failedOn[0])) > 0 {
				unsound[failedOn[0]] = true
			}
			for _, t := range passed {
				if elsewhere := passed.apartFrom(t.result.Node); len(elsewhere) > 0 {
					isSlow[t.ID] = t.result.Summary.Interactivity < slowBelow*elsewhere.median().Interactivity
				}
			}
		}
	}

	measured := trials.only(func(t trial) bool { return t.result != nil })
	isUnreal := func(t trial) bool { return t.result.Marks().Has(job.MarkSimulated, job.MarkNoImage) }
	if unreal := measured.only(isUnreal); len(unreal) < len(measured) {
		for _, node := range unreal.nodes() {
			unsound[node] = true
		}
	}
	slowInARow := map[string]int{}
	for _, t := range measured {
		if slow, compared := isSlow[t.ID]; slow {
			slowInARow[t.result.Node]++
		} else if compared {
			slowInARow[t.result.Node] = 0
		}
	}
	for node, slow := range slowInARow {
		if slow >= slowRuns {
			unsound[node] = true
		}
	}
	return unsound
}

func (r runs) apartFrom(node string) runs {
	return r.only(func(t trial) bool { return t.result.Node != node })
}

func (t trial) ranOnlyOn(nodes map[string]bool) bool {
	own := t.nodes()
	return len(own) == 1 && nodes[own[0]]
}

// A survey is what a search's runs show of their nodes.
type survey struct {
	// avoided has a job that ran on each unsound node.
	avoided []job.ID
	// note continues an answer, if a node is unsound.
	note string
	// stuck says that jobs go on landing on unsound nodes, since the pool has no other for them.
	stuck bool
}

// surveyNodes sets aside the trials that ran on unsound nodes.
func surveyNodes(trials runs) survey {
	unsound := unsoundNodes(trials)
	if len(unsound) == 0 {
		return survey{}
	}
	var s survey
	if earlier := len(trials) - slowRuns; earlier > 0 {
		known := unsoundNodes(trials[:earlier])
		s.stuck = !slices.ContainsFunc(trials[earlier:], func(t trial) bool {
			return !t.ranOnlyOn(known) || !t.ranOnlyOn(unsound)
		})
	}
	var names []string
	for i, t := range trials {
		trials[i].setAside = t.ranOnlyOn(unsound)
		if trials[i].setAside && !slices.Contains(names, t.nodes()[0]) {
			names = append(names, t.nodes()[0])
			s.avoided = append(s.avoided, t.ID)
		}
	}
	s.note = fmt.Sprintf("; the runs on %s are left out, as unlike those on other nodes", strings.Join(names, " and "))
	return s
}

// noSoundNode is the answer of a search that is stuck.
const noSoundNode = "no sound node was there to run on; the same search would settle it once one is"
