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
	g := gate{before: before.labels(), after: after.labels()}
	matched := match(Points(before.Results), Points(after.Results))
	for _, p := range matched.pairs {
		g.judge(p, threshold)
	}

	// A job without a result could have been the partner of any cell or sibling of its point.
	wouldPair := func(p point) point { return p.anySetup().anyConfig().anyVariant() }
	unfinished := map[point]bool{}
	for _, j := range after.withoutResult() {
		unfinished[wouldPair(pointOfJob(&j))] = true
		if j.State != job.Skipped {
			g.object(NoResult, j.ID, j.Point, g.after.OfJob(j), stateOf(j))
		}
	}
	for _, p := range matched.onlyBefore {
		if whole && !unfinished[wouldPair(p.id)] {
			g.object(Missing, p.Job, p.Point, g.before.OfResult(p.Result), "was not run again")
		}
	}

	unpaired := map[point]bool{}
	for _, p := range matched.onlyAfter {
		unpaired[wouldPair(p.id)] = true
	}
	for _, j := range before.withoutResult() {
		if unpaired[wouldPair(pointOfJob(&j))] && j.State != job.Skipped {
			g.object(NoBaseline, j.ID, j.Point, g.before.OfJob(j), stateOf(j)+", so there is nothing to compare with")
		}
	}
	return g.objections
}

func (s Side) labels() Labels { return NewLabels(s.Results, s.Jobs, Shown{Sweep: true, Model: true}) }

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

type gate struct {
	before, after Labels
	objections    []Objection
}

func (g *gate) object(kind ObjectionKind, id job.ID, p job.Point, arm, problem string) {
	detail := fmt.Sprintf("%s (%s %s conc %d) %s", id, p.ModelPrefix, arm, p.Conc, problem)
	g.objections = append(g.objections, Objection{Kind: kind, Job: id, Detail: detail})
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
		held = append(held, heldFigure{Throughput.Name, change.Throughput, noise.Throughput})
	}
	if !point.EvalOnly && point.OSL != 1 { // replies of one token have no interactivity
		held = append(held, heldFigure{Interactivity.Name, change.Interactivity, noise.Interactivity})
	}
	bothHaveEvals := p.before.Summary.Eval != nil && p.after.Summary.Eval != nil
	if point.EvalOnly || bothHaveEvals {
		held = append(held, heldFigure{EvalScore.Name, change.Score, noise.Score})
	}

	var absent, falls []string
	for _, figure := range held {
		if figure.change == nil {
			absent = append(absent, figure.name)
		} else if *figure.change < -threshold && !figure.isNoise {
			falls = append(falls, figure.name+" "+FormatChange(figure.change))
		}
	}
	arm := g.after.OfResult(p.after.Result)
	if len(falls) > 0 {
		g.object(Fell, p.after.Job, point, arm, "has "+strings.Join(falls, " and ")+" against "+p.before.Job.String())
	}
	if len(absent) > 0 {
		problem := "is a baseline whose " + strings.Join(absent, " and ") + " is zero or absent"
		g.object(NoBaseline, p.before.Job, point, arm, problem)
	}
	for _, r := range slices.Concat(p.before.Runs, p.after.Runs) {
		if !DidItsWork(&r.Summary) {
			g.object(Incomparable, r.Job, point, arm, "is flagged: "+strings.Join(r.Warnings, "; "))
		}
	}
}
