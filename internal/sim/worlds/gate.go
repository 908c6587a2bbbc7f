package worlds

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"text/tabwriter"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
)

const (
	// gateThreshold is the fall, in percent, that the gate is asked about.
	gateThreshold = 5
	// gateFlagged is the chance that a run is flagged, with figures two to ten times too good.
	gateFlagged = 0.02
	// gateDisturbed is the chance that a run on a noisy fleet is 10 to 50% slower, with nothing to show for it.
	gateDisturbed = 0.05
)

// A gateChange is a kind of truth: what a change did to one point of a sweep.
type gateChange int

const (
	gateUnchanged gateChange = iota
	gateGain                 // of up to 20%
	gateNear                 // a fall of anything from nothing to twice the threshold
	gateTwice                // a fall of twice the threshold
	gateCliff                // a fall of 30 to 80%
	gateCrash                // the point's later jobs fail
)

// gateChanges has each kind as often as worlds do.
var gateChanges = []gateChange{
	gateUnchanged, gateUnchanged, gateUnchanged, gateGain,
	gateNear, gateNear, gateTwice, gateTwice, gateCliff, gateCrash,
}

// A GateTrial is a fleet and a way of using the gate on it.
type GateTrial struct {
	// Repeats is how many runs each point has on each side.
	Repeats int
	// Reruns is how often, at most, a "cannot tell" is followed by two new sweeps with the repeats that it asks for.
	Reruns int
	// Quiet gives the fleet noise of 0.5 to 1% and no disturbed runs, in place of noise of 1 to 5%.
	Quiet bool
}

// A gateWorld is a sweep of one to three points before and after a change to the last of them.
type gateWorld struct {
	random           *rand.Rand
	noise, disturbed float64
	points           int
	change           gateChange
	// throughput and interactivity are the shares of those figures that the change leaves.
	throughput, interactivity float64
}

func (t GateTrial) world(random *rand.Rand, change gateChange) gateWorld {
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	w := gateWorld{
		random: random, noise: between(0.01, 0.05), disturbed: gateDisturbed,
		points: 1 + random.IntN(3), change: change,
	}
	if t.Quiet {
		w.noise, w.disturbed = between(0.005, 0.01), 0
	}
	fall := map[gateChange]float64{
		gateGain: between(-20, 0), gateNear: between(0, 2*gateThreshold), gateTwice: 2 * gateThreshold,
		gateCliff: between(30, 80),
	}[change]
	w.throughput, w.interactivity = 1-fall/100, 1-fall/100
	switch random.IntN(3) { // a change may reach only one of the two
	case 0:
		w.throughput = 1
	case 1:
		w.interactivity = 1
	}
	return w
}

// isWorse reports whether the change really took more than the threshold from the point of some concurrency.
func (w gateWorld) isWorse(conc int) bool {
	return conc == w.points && (w.change == gateCrash || min(w.throughput, w.interactivity) < 1-gateThreshold/100.0)
}

// sweep runs every point some number of times. A job's id is 1,000 times its concurrency, plus its repeat.
func (w gateWorld) sweep(repeats int, changed bool) (side analysis.Side) {
	for conc := 1; conc <= w.points; conc++ {
		for repeat := 1; repeat <= repeats; repeat++ {
			j := job.Job{ID: job.ID(1000*conc + repeat), Point: job.Point{TP: 8, Conc: conc}, State: job.Succeeded}
			affected := changed && conc == w.points
			if affected && w.change == gateCrash {
				j.State = job.Failed
			} else {
				side.Results = append(side.Results, w.run(j, affected))
			}
			side.Jobs = append(side.Jobs, j)
		}
	}
	return side
}

// run measures a job. Half the variance of its noise is common to both figures.
func (w gateWorld) run(j job.Job, affected bool) job.Result {
	noise := func() float64 { return math.Exp(w.noise * w.random.NormFloat64() / math.Sqrt2) }
	r := job.Result{Job: j.ID, Point: j.Point, Accepted: true}
	common := noise()
	if w.random.Float64() < w.disturbed {
		common *= 0.5 + 0.4*w.random.Float64()
	}
	if w.random.Float64() < gateFlagged {
		common *= 2 + 8*w.random.Float64()
		r.Warnings = []string{"the replies came in batches"}
	}
	r.Summary = job.Summary{
		Requests: 100, ThroughputPerGPU: 1000 * common * noise(), Interactivity: 50 * common * noise(),
	}
	if affected {
		r.Summary.ThroughputPerGPU *= w.throughput
		r.Summary.Interactivity *= w.interactivity
	}
	return r
}

// A gateAnswer is what the gate said of a world.
type gateAnswer struct {
	worse job.Outcome
	// wrong is set if it passed a world that got worse, or said that a point got worse that did not.
	wrong bool
	// advised is how many repeats it asked for.
	advised int
}

func (w gateWorld) ask(repeats int) gateAnswer {
	objections := analysis.Gate(w.sweep(repeats, false), w.sweep(repeats, true), gateThreshold, true)
	if len(objections) == 0 {
		return gateAnswer{worse: job.No, wrong: w.isWorse(w.points)}
	}
	answer := gateAnswer{worse: job.CannotTell, advised: repeats}
	for _, o := range objections {
		answer.advised = max(answer.advised, o.Runs)
		if o.Kind == analysis.Fell || o.Kind == analysis.NoResult {
			answer.worse = job.Yes
			answer.wrong = answer.wrong || !w.isWorse(int(o.Job)/1000)
		}
	}
	return answer
}

// A GateScore has the shares of some worlds, from 0 to 1, in which the gate gave each kind of answer.
type GateScore struct {
	// WrongPass and WrongFall are of all the worlds. Being on the wrong side of the threshold by any amount is wrong.
	WrongPass, WrongFall float64
	// CannotTell is of the worlds that fell by twice the threshold, and Passed of those that did not change.
	CannotTell, Passed float64
	// Runs is the mean number of runs that a point had on each side, with the reruns.
	Runs float64
}

// Score runs the real gate on some seeded worlds.
func (t GateTrial) Score(worlds int, seed uint64) GateScore {
	var s GateScore
	var twice, unchanged float64
	for i := range worlds {
		w := t.world(rand.New(rand.NewPCG(seed, uint64(i))), gateChanges[i%len(gateChanges)])
		answer := w.ask(t.Repeats)
		s.Runs += float64(t.Repeats)
		for rerun := 0; rerun < t.Reruns && answer.worse == job.CannotTell; rerun++ {
			s.Runs += float64(answer.advised)
			answer = w.ask(answer.advised)
		}
		count := func(total *float64, applies bool) {
			if applies {
				*total++
			}
		}
		count(&s.WrongPass, answer.wrong && answer.worse == job.No)
		count(&s.WrongFall, answer.wrong && answer.worse == job.Yes)
		count(&twice, w.change == gateTwice)
		count(&s.CannotTell, w.change == gateTwice && answer.worse == job.CannotTell)
		count(&unchanged, w.change == gateUnchanged)
		count(&s.Passed, w.change == gateUnchanged && answer.worse == job.No)
	}
	all := float64(worlds)
	return GateScore{
		WrongPass: s.WrongPass / all, WrongFall: s.WrongFall / all,
		CannotTell: s.CannotTell / max(twice, 1), Passed: s.Passed / max(unchanged, 1), Runs: s.Runs / all,
	}
}

// WriteGateReport prints how the gate fares with each of several numbers of repeats.
func WriteGateReport(w io.Writer, worlds int, seed uint64) error {
	fmt.Fprintf(w, "The gate at a threshold of %d%%, on %d simulated worlds for each row:\n", gateThreshold, worlds)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table,
		"NOISE\tREPEATS\tRERUNS\tMEAN RUNS\tWRONG PASS\tWRONG FALL\tCANNOT TELL AT TWICE\tUNCHANGED PASS")
	for _, t := range []GateTrial{
		{Repeats: 1, Quiet: true}, {Repeats: 3, Quiet: true},
		{Repeats: 1}, {Repeats: 3}, {Repeats: 5}, {Repeats: 10}, {Repeats: 15},
		{Repeats: 3, Reruns: 1}, {Repeats: 3, Reruns: 2}, {Repeats: 5, Reruns: 1},
	} {
		noise := "1-5%"
		if t.Quiet {
			noise = "0.5-1%"
		}
		s := t.Score(worlds, seed)
		fmt.Fprintf(table, "%s\t%d\t%d\t%.1f\t%.1f%%\t%.1f%%\t%.1f%%\t%.1f%%\n",
			noise, t.Repeats, t.Reruns, s.Runs, 100*s.WrongPass, 100*s.WrongFall, 100*s.CannotTell, 100*s.Passed)
	}
	return table.Flush()
}
