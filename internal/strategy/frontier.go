package strategy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

const (
	// worthwhileGain is how far beyond the measured frontier a point must be predicted to lie, to be worth running.
	worthwhileGain = 1.02
	// irregularGain takes its place on a curve where some arm is irregular, since any forecast there may be far off.
	irregularGain = 0.4
)

// A frontierSearch skips the points that a measured point is predicted to beat.
type frontierSearch struct{}

func (frontierSearch) validate() error { return nil }

// jobLimit leaves room to run again a few points whose results cannot be trusted.
func (frontierSearch) jobLimit(firstJobs int) int { return firstJobs + reruns(firstJobs) }

func reruns(firstJobs int) int { return 2 + firstJobs/10 }

// next runs both ends of each arm, predicts the points between, and skips those that would add nothing.
func (frontierSearch) next(trials runs, nodes survey, step *Step) {
	var loads runs
	for _, t := range trials {
		if isDeferred(t) && (t.Point.RunEval || t.Point.EvalOnly) {
			step.Release = append(step.Release, Choice{t.ID, "an eval is never skipped"})
			t.Job = undeferred(t.Job)
		}
		if !t.Point.EvalOnly {
			loads = append(loads, t)
		}
	}
	rerun := len(trials.only(isRerun))
	spare := reruns(len(trials)-rerun) - rerun
	// Each config keeps a frontier of its own, so that no config's points are skipped on account of another's.
	type key struct {
		config string
		curve  analysis.Curve
	}
	for _, points := range analysis.GroupBy(loads, func(t trial) key { return key{t.Config, t.arm.Curve} }) {
		c := newCurve(points)
		for _, r := range c.rungs {
			if r.wantsRerun() && spare > 0 && !nodes.stuck {
				step.Add = append(step.Add, r.rerun())
				spare--
			}
		}
		c.decide(step)
		answer := c.answer()
		answer.Text += nodes.note
		step.Answers = append(step.Answers, answer)
	}
}

func isDeferred(t trial) bool { return t.Deferred && t.State == job.Queued }

func undeferred(j *job.Job) *job.Job {
	released := *j
	released.Deferred = false
	return &released
}

// A rung is one point of an arm, with its repeats. They run or are skipped together.
type rung struct {
	level float64
	runs  runs
	// state is Queued while the point is deferred, and Running from when it is chosen.
	// It is Succeeded only with a trusted result, and Failed if it has ended without one.
	state job.State
	// summary has the medians of the trusted runs.
	summary job.Summary
	// overloaded says that the point failed of its load, and so is on no frontier.
	overloaded bool
}

func newRung(point, arm runs) *rung {
	r := &rung{level: point[0].level(), runs: point, state: job.Failed}
	measured := point.trusted().only(func(t trial) bool {
		return t.result.Summary.Interactivity > 0 && t.result.Summary.ThroughputPerGPU > 0
	})
	switch {
	case slices.ContainsFunc(point, isDeferred):
		r.state = job.Queued
	case !point.haveEnded():
		r.state = job.Running
	case len(measured) > 0:
		r.state = job.Succeeded
		r.summary = measured.median()
	case point[0].State == job.Skipped:
		r.state = job.Skipped
	default:
		r.overloaded = slices.ContainsFunc(point, arm.overloaded)
	}
	return r
}

func (r *rung) isMeasured() bool { return r.state == job.Succeeded }

func (r *rung) isOpenLoop() bool { return analysis.IsOpenLoop(r.runs[0].Point) }

// choices returns a choice for each of the point's deferred jobs.
func (r *rung) choices(why string) []Choice {
	var choices []Choice
	for _, t := range r.runs.only(isDeferred) {
		choices = append(choices, Choice{t.ID, why})
	}
	return choices
}

func (r *rung) release(step *Step, why string) {
	step.Release = append(step.Release, r.choices(why)...)
	r.state = job.Running
}

const whyRerun = "its point has no result to trust yet"

func isRerun(t trial) bool { return t.Why == whyRerun }

// wantsRerun reports whether the point has only results that cannot be trusted, and has not run again for that.
func (r *rung) wantsRerun() bool {
	last := r.runs.last()
	return r.state == job.Failed && last.result != nil && !last.isTrusted() && !isRerun(last)
}

func (r *rung) rerun() Addition {
	first := r.runs[0]
	r.state = job.Running
	return Addition{
		Key:  fmt.Sprint(first.ID, " again"),
		Like: first.Job, Level: r.level, Variant: first.Variant, Repeat: len(r.runs) + 1, Why: whyRerun,
	}
}

// A curve is the points that compete for one frontier.
type curve struct {
	labels analysis.Labels
	// arms have their points in the order of their levels, and rungs has the points of all.
	arms  [][]*rung
	rungs []*rung
	// wantedGain is what a forecast must gain for its point to run.
	wantedGain float64
}

func newCurve(points runs) *curve {
	c := &curve{labels: points.labels(), wantedGain: worthwhileGain}
	for _, trials := range points.byArm() {
		var arm []*rung
		var below *rung
		for _, point := range runs(trials).byLevel() {
			r := newRung(point, trials)
			arm = append(arm, r)
			if !r.isMeasured() {
				continue
			}
			if below != nil && isIrregular(below, r) {
				c.wantedGain = irregularGain
			}
			below = r
		}
		c.arms = append(c.arms, arm)
		c.rungs = append(c.rungs, arm...)
	}
	return c
}

// decide releases one point of the curve at a time, because each result may spare the next point.
// It skips nothing until no point is worth running, because each may also show that the forecasts are off.
func (c *curve) decide(step *Step) {
	endsKnown := true
	var idleArms [][]*rung
	for _, arm := range c.arms {
		for _, end := range endsOf(arm) {
			if end.state == job.Queued {
				end.release(step, "it is an end of its arm, which the rest are predicted from")
			}
			endsKnown = endsKnown && end.isMeasured()
		}
		if !slices.ContainsFunc(arm, isRunning) {
			idleArms = append(idleArms, arm)
		}
	}

	var left []prospect
	for _, arm := range idleArms {
		prospects := c.prospectsOf(arm)
		if len(prospects) == 0 {
			continue
		}
		top := slices.MaxFunc(prospects, compareGains)
		loaded := loadedServer(arm, top.runs[0])
		if top.gain > c.wantedGain && loaded != nil && (endsKnown || loaded.RunSeconds < loaded.StartSeconds) {
			// To wait for more results would cost another start of the server.
			top.release(step, top.whyChosen("its server is loaded, and it"))
		}
		left = append(left, prospects...)
	}
	if len(left) == 0 || slices.ContainsFunc(c.rungs, isRunning) {
		return
	}
	if best := slices.MaxFunc(left, compareGains); best.gain > c.wantedGain {
		best.release(step, best.whyChosen("it adds the most of the points left, and"))
		return
	}
	for _, p := range left {
		step.Skip = append(step.Skip, p.choices(p.whySkipped(c.labels))...)
		p.state = job.Skipped
	}
}

func isRunning(r *rung) bool { return r.state == job.Running }

// endsOf returns the lowest and the highest point of an arm, of those that have figures or may yet have them.
func endsOf(arm []*rung) []*rung {
	usable := slices.DeleteFunc(slices.Clone(arm), func(r *rung) bool { return r.state.Ended() && !r.isMeasured() })
	if len(usable) <= 2 {
		return usable
	}
	return []*rung{usable[0], usable[len(usable)-1]}
}

// loadedServer returns how long the server that next could run on took to start, and how long its latest
// load took. It returns nil if there is no such server.
func loadedServer(arm []*rung, next trial) *job.Estimate {
	var times job.Estimate
	loaded := false
	for _, r := range arm {
		for _, t := range r.runs {
			if t.Server == "" || t.Server != next.Server || t.result == nil || len(t.Attempts) == 0 {
				continue
			}
			last := t.Attempts[len(t.Attempts)-1]
			spent := last.Spent()
			times.StartSeconds = max(times.StartSeconds, spent.Start)
			if last.Open && last.Load > 0 {
				loaded = true
				times.RunSeconds = spent.Load
			}
		}
	}
	if !loaded {
		return nil
	}
	return &times
}

// A prospect is a deferred point with its forecast.
type prospect struct {
	*rung
	forecast
	// rival is the measured point that comes closest to beating it on both axes, and gain its gain over that.
	rival *rung
	gain  float64
}

func compareGains(a, b prospect) int { return cmp.Compare(a.gain, b.gain) }

// prospectsOf predicts the deferred points of an arm whose ends are measured.
func (c *curve) prospectsOf(arm []*rung) []prospect {
	var prospects []prospect
	var below *rung
	for i, r := range arm {
		if r.isMeasured() {
			below = r
		}
		if r.state != job.Queued {
			continue
		}
		above := arm[i+slices.IndexFunc(arm[i:], (*rung).isMeasured)]
		p := prospect{rung: r, forecast: predict(r.level, below, above), gain: math.Inf(1)}
		for _, rival := range c.rungs {
			// An arm may keep its speed for one step of load. Where it seems to for more, a lower point was disturbed.
			if !rival.isMeasured() || slices.Contains(arm[i+2:], rival) {
				continue
			}
			if gain := p.gainOver(rival.summary); gain < p.gain {
				p.rival, p.gain = rival, gain
			}
		}
		prospects = append(prospects, p)
	}
	return prospects
}

func (p prospect) whyChosen(lead string) string {
	if p.gain <= worthwhileGain {
		return "an arm of its curve has collapsed or was disturbed, so its forecast is in doubt"
	}
	return fmt.Sprintf("%s is predicted to lie %.0f%% beyond the measured frontier", lead, 100*(p.gain-1))
}

func (p prospect) whySkipped(labels analysis.Labels) string {
	rival := p.rival.runs.trusted()[0]
	return fmt.Sprintf("predicted at %.0f tok/s/GPU and %.1f tok/s/user; %s (%s, %s) measured %.0f and %.1f",
		p.throughput, p.interactivity, rival.ID, labels.OfJob(*rival.Job), rival.Point.Level(),
		p.rival.summary.ThroughputPerGPU, p.rival.summary.Interactivity)
}

// answer describes the curve as it will be after the step.
func (c *curve) answer() request.Answer {
	first := c.rungs[0].runs[0]
	answer := request.Answer{Subject: first.Config}
	if first.Point.Scenario == job.FixedSeqLen {
		answer.Subject += fmt.Sprintf(" %d/%d", first.Point.ISL, first.Point.OSL)
	}
	points := map[job.State]int{}
	var unknown []string
	for _, r := range c.rungs {
		points[r.state]++
		if r.state == job.Failed && !r.overloaded {
			unknown = append(unknown, r.runs.last().ID.String())
		}
	}
	answer.Text = fmt.Sprintf("measured %d of %d points, and skipped %d as dominated",
		points[job.Succeeded], len(c.rungs), points[job.Skipped])
	switch {
	case points[job.Queued]+points[job.Running] > 0:
		return answer
	case len(unknown) > 0:
		return settle(answer, job.CannotTell, fmt.Sprintf(
			"%s; the frontier may lack the points of %s, and a run of each that passes unflagged would settle it",
			answer.Text, strings.Join(unknown, ", ")))
	case points[job.Succeeded] == 0:
		return settle(answer, job.No, answer.Text)
	}
	return settle(answer, job.Yes, answer.Text)
}
