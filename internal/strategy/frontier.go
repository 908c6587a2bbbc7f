package strategy

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

// worthwhileGain is how far beyond the measured frontier a point must be predicted to lie, to be worth running.
const worthwhileGain = 1.01

// A frontierSearch skips the points that a measured point is predicted to beat.
type frontierSearch struct{}

func (frontierSearch) validate() error { return nil }

func (frontierSearch) jobLimit(firstJobs int) int { return firstJobs }

// next runs both ends of each arm, predicts the points between, and skips those that would add nothing.
func (frontierSearch) next(trials []trial, step *Step) {
	var loads []trial
	for _, t := range trials {
		if isDeferred(t) && (t.Point.RunEval || t.Point.EvalOnly) {
			step.Release = append(step.Release, Choice{t.ID, "an eval is never skipped"})
			t.Job = undeferred(t.Job)
		}
		if !t.Point.EvalOnly {
			loads = append(loads, t)
		}
	}
	// Each config keeps a frontier of its own, so that no config's points are skipped on account of another's.
	type key struct {
		config string
		curve  analysis.Curve
	}
	keyOf := func(t trial) key { return key{t.Config, analysis.ArmOfJob(t.Job).Curve} }
	for _, points := range analysis.GroupBy(loads, keyOf) {
		newCurve(points).decide(step)
	}
}

func isDeferred(t trial) bool { return t.Deferred && t.State == job.Queued }
func isUnderway(t trial) bool { return !t.Deferred && !t.State.Ended() }

// isMeasured leaves out a result whose figures are in doubt, since nothing should be skipped on its account.
func isMeasured(t trial) bool {
	if t.result == nil {
		return false
	}
	s := t.result.Summary
	return s.Interactivity > 0 && s.ThroughputPerGPU > 0 && analysis.DidItsWork(&s)
}

func undeferred(j *job.Job) *job.Job {
	released := *j
	released.Deferred = false
	return &released
}

// A curve is the points that compete for one frontier.
type curve struct {
	points []trial
	// arms have their points in the order of concurrency.
	arms   [][]trial
	labels analysis.Labels
	// frontier has the measured points that no other beats.
	frontier []trial
}

func newCurve(points []trial) *curve {
	c := &curve{points: points, arms: byArm(points), labels: labelsOf(points)}
	for _, arm := range c.arms {
		slices.SortStableFunc(arm, func(a, b trial) int { return cmp.Compare(a.Point.Conc, b.Point.Conc) })
	}
	trials := map[*job.Result]trial{}
	var measured []*job.Result
	for _, t := range points {
		if isMeasured(t) {
			trials[t.result] = t
			measured = append(measured, t.result)
		}
	}
	for _, r := range analysis.Frontier(measured, analysis.Interactivity) {
		c.frontier = append(c.frontier, trials[r])
	}
	return c
}

// decide releases one point of the curve at a time, because each result may spare the next point.
func (c *curve) decide(step *Step) {
	busy := false
	endsKnown := true
	var idleArms [][]trial
	for _, arm := range c.arms {
		ends := endsOf(arm)
		for _, end := range ends {
			if isDeferred(end) {
				const why = "it is an end of its arm, which the rest are predicted from"
				step.Release = append(step.Release, Choice{end.ID, why})
			}
		}
		endsPending := slices.ContainsFunc(ends, func(end trial) bool { return !isMeasured(end) })
		endsKnown = endsKnown && !endsPending
		if endsPending || slices.ContainsFunc(arm, isUnderway) {
			busy = true
		} else {
			idleArms = append(idleArms, arm)
		}
	}

	var best *forecast
	skips := 0
	for _, arm := range idleArms {
		forecasts := c.forecastsOf(arm)
		if len(forecasts) == 0 {
			continue
		}
		top := slices.MaxFunc(forecasts, func(a, b forecast) int { return cmp.Compare(a.gain, b.gain) })
		loaded := loadedServer(arm, top.trial)
		switch {
		case top.gain <= worthwhileGain:
			for _, f := range forecasts {
				step.Skip = append(step.Skip, f.skip(c.labels))
			}
			skips += len(forecasts)
		case loaded != nil && (endsKnown || loaded.RunSeconds < loaded.StartSeconds):
			// To wait for more results would cost another start of the server.
			step.Release = append(step.Release, top.release("its server is loaded, and it"))
			busy = true
		case best == nil || top.gain > best.gain:
			best = &top
		}
	}
	if best != nil && !busy {
		step.Release = append(step.Release, best.release("it adds the most of the points left, and"))
	}
	step.Answers = append(step.Answers, c.answer(skips))
}

// endsOf returns the lowest and the highest point of an arm, of those that have figures or may yet have them.
func endsOf(arm []trial) []trial {
	usable := slices.DeleteFunc(slices.Clone(arm), func(t trial) bool { return t.State.Ended() && !isMeasured(t) })
	if len(usable) <= 2 {
		return usable
	}
	return []trial{usable[0], usable[len(usable)-1]}
}

// loadedServer returns how long the server that next could run on took to start, and how long its latest
// load took. It returns nil if there is no such server.
func loadedServer(arm []trial, next trial) *job.Estimate {
	var times job.Estimate
	loaded := false
	for _, t := range arm {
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
	if !loaded {
		return nil
	}
	return &times
}

// A forecast is what a deferred point is predicted to measure. It is never stored as a result.
type forecast struct {
	trial
	interactivity, throughput float64
	// rival is the measured point that comes closest to beating it on both axes.
	rival trial
	// gain is the factor by which it beats the rival on its better axis.
	gain float64
}

// forecastsOf predicts the deferred points of an arm whose ends are measured.
func (c *curve) forecastsOf(arm []trial) []forecast {
	var forecasts []forecast
	var below trial
	for i, t := range arm {
		if isMeasured(t) {
			below = t
		}
		if !isDeferred(t) {
			continue
		}
		above := arm[i+slices.IndexFunc(arm[i:], isMeasured)]
		f := interpolate(t, below, above)
		f.gain = math.Inf(1)
		for _, rival := range c.frontier {
			s := rival.result.Summary
			gain := max(f.interactivity/s.Interactivity, f.throughput/s.ThroughputPerGPU)
			if gain < f.gain {
				f.gain = gain
				f.rival = rival
			}
		}
		forecasts = append(forecasts, f)
	}
	return forecasts
}

// interpolate takes the time per token as linear in concurrency between two measured points.
// A real server's is mostly concave, so the forecast errs towards running the point.
func interpolate(t, below, above trial) forecast {
	conc := float64(t.Point.Conc)
	lowConc := float64(below.Point.Conc)
	highConc := float64(above.Point.Conc)
	share := (conc - lowConc) / max(highConc-lowConc, 1)
	between := func(low, high float64) float64 { return low + share*(high-low) }
	low := below.result.Summary
	high := above.result.Summary
	return forecast{
		trial:         t,
		interactivity: 1 / between(1/low.Interactivity, 1/high.Interactivity),
		throughput:    conc / between(lowConc/low.ThroughputPerGPU, highConc/high.ThroughputPerGPU),
	}
}

func (f forecast) release(lead string) Choice {
	why := fmt.Sprintf("%s is predicted to lie %.0f%% beyond the measured frontier", lead, 100*(f.gain-1))
	return Choice{f.ID, why}
}

func (f forecast) skip(labels analysis.Labels) Choice {
	rival := f.rival.result.Summary
	return Choice{f.ID, fmt.Sprintf(
		"predicted at %.0f tok/s/GPU and %.1f tok/s/user; %s (%s, conc %d) measured %.0f and %.1f",
		f.throughput, f.interactivity,
		f.rival.ID, labels.OfJob(*f.rival.Job), f.rival.Point.Conc, rival.ThroughputPerGPU, rival.Interactivity)}
}

// answer describes the curve as it will be once this step has skipped some more points.
func (c *curve) answer(skips int) request.Answer {
	first := c.points[0]
	subject := first.Config
	if first.Point.Scenario == job.FixedSeqLen {
		subject += fmt.Sprintf(" %d/%d", first.Point.ISL, first.Point.OSL)
	}
	ran := 0
	skipped := skips
	open := -skips
	for _, t := range c.points {
		switch {
		case t.State == job.Succeeded:
			ran++
		case t.State == job.Skipped:
			skipped++
		case !t.State.Ended():
			open++
		}
	}
	text := fmt.Sprintf("measured %d of %d points, and skipped %d as dominated", ran, len(c.points), skipped)
	return request.Answer{Subject: subject, Text: text, Final: open == 0}
}
