package analysis

import (
	"fmt"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

// A Side is one of the two things that are compared: a sweep, a job, or all that is published.
type Side struct {
	Results []job.Result
	// Jobs are all that the side was meant to measure. What is published has none.
	Jobs []job.Job
}

// An Objection is one reason why a comparison does not pass.
type Objection struct {
	Kind ObjectionKind
	// Job is the job that it is about, and Detail names its point and says what is wrong.
	Job    job.ID
	Detail string
}

// An ObjectionKind is a reason that several points can share.
type ObjectionKind int

// The kinds of objection.
const (
	Fell         ObjectionKind = iota // a figure fell by more than the threshold
	NoResult                          // a later job failed, was cancelled or has not ended
	Missing                           // the later side has no job for a point of the earlier one
	NoBaseline                        // the earlier job has no result, or a figure of zero
	Incomparable                      // one of the two did other work than was asked for
)

// Gate lists the reasons not to trust that nothing fell by more than a
// percentage. A fall within the noise of the repeats is no reason, and neither
// is a point that only the later side has, or that its search skipped.
// With whole set, the later side must have every point of the earlier one.
func Gate(before, after Side, threshold float64, whole bool) []Objection {
	var g gate
	matched := match(before.Results, after.Results)
	for _, p := range matched.pairs {
		g.judge(p, threshold)
	}

	unfinished := map[string]bool{}
	for _, j := range after.withoutResult() {
		unfinished[comparisonKey(j.Point)] = true
		if j.State != job.Skipped {
			g.object(NoResult, j.ID, j.Point, "%s", stateOf(j))
		}
	}
	for _, r := range matched.onlyBefore {
		if whole && !unfinished[comparisonKey(r.Point)] {
			g.object(Missing, r.Job, r.Point, "was not run again")
		}
	}

	unpaired := map[string]bool{}
	for _, r := range matched.onlyAfter {
		unpaired[comparisonKey(r.Point)] = true
	}
	for _, j := range before.withoutResult() {
		if unpaired[comparisonKey(j.Point)] && j.State != job.Skipped {
			g.object(NoBaseline, j.ID, j.Point, "%s, so there is nothing to compare with", stateOf(j))
		}
	}
	return g.objections
}

func (s Side) withoutResult() []job.Job {
	measured := map[job.ID]bool{}
	for _, r := range s.Results {
		measured[r.Job] = true
	}
	var jobs []job.Job
	for _, j := range s.Jobs {
		if !measured[j.ID] {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func stateOf(j job.Job) string {
	switch j.State {
	case job.Failed:
		return "failed"
	case job.Cancelled:
		return "was cancelled"
	case job.Succeeded:
		return "has no accepted result"
	}
	return "is still " + string(j.State)
}

type gate struct{ objections []Objection }

func (g *gate) object(kind ObjectionKind, id job.ID, p job.Point, format string, args ...any) {
	point := fmt.Sprintf("%s (%s %s conc %d) ", id, p.ModelPrefix, p.Shape(), p.Conc)
	g.objections = append(g.objections, Objection{Kind: kind, Job: id, Detail: point + fmt.Sprintf(format, args...)})
}

// A heldFigure is one that the threshold applies to.
type heldFigure struct {
	name    string
	change  *float64
	isNoise bool
}

func (g *gate) judge(p pair, threshold float64) {
	change := p.change()
	noise := change.WithinNoise()
	point := p.after.Point
	var held []heldFigure
	if !point.EvalOnly {
		held = append(held, heldFigure{"throughput", change.Throughput, noise.Throughput})
	}
	if !point.EvalOnly && point.OSL != 1 { // replies of one token have no interactivity
		held = append(held, heldFigure{"interactivity", change.Interactivity, noise.Interactivity})
	}
	bothHaveEvals := p.before.Summary.Eval != nil && p.after.Summary.Eval != nil
	if point.EvalOnly || bothHaveEvals {
		held = append(held, heldFigure{"eval score", change.Score, noise.Score})
	}

	var absent, falls []string
	for _, figure := range held {
		if figure.change == nil {
			absent = append(absent, figure.name)
		} else if *figure.change < -threshold && !figure.isNoise {
			falls = append(falls, figure.name+" "+FormatChange(figure.change))
		}
	}
	if len(falls) > 0 {
		g.object(Fell, p.after.Job, point, "has %s against %s", strings.Join(falls, " and "), p.before.Job)
	}
	if len(absent) > 0 {
		g.object(NoBaseline, p.before.Job, point, "is a baseline whose %s is zero or absent", strings.Join(absent, " and "))
	}
	for _, r := range slices.Concat(p.before.Runs, p.after.Runs) {
		if work := r.Summary.Work; work != nil && work.Differs {
			g.object(Incomparable, r.Job, point, "is flagged: %s", strings.Join(r.Warnings, "; "))
		}
	}
}
