package scenario

import (
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"gpusweep/internal/job"
)

// Figures are those of one run or, in a Report, means per run.
type Figures struct {
	LostAttempts     float64 `json:"lost_attempts"` // users' attempts that a bad node spoiled
	LostP95          float64 `json:"lost_attempts_p95"`
	FalseExclusions  float64 `json:"false_exclusions"`      // healthy nodes that were quarantined
	FalseSuspicions  float64 `json:"false_suspicions"`      // healthy nodes that were suspect for a while
	BadWorkAttempts  float64 `json:"bad_work_attempts"`     // spent on jobs that can never pass
	GoodJobsLost     float64 `json:"good_jobs_lost"`        // jobs that could have passed, and did not
	FailedProbes     float64 `json:"failed_probes"`         // on a bad node, before its first quarantine
	Caught           float64 `json:"caught"`                // the share of bad nodes that were quarantined
	ScopedToOffload  float64 `json:"scoped_to_offload"`     // the share of bad nodes that ended up out for offload alone
	ScopedToTransfer float64 `json:"scoped_to_kv_transfer"` // the same for KV transfers
	ProbeShare       float64 `json:"probe_share"`           // of busy time
}

// averaged returns the figures that a report gives the mean of.
func (f *Figures) averaged() []*float64 {
	return []*float64{
		&f.LostAttempts, &f.FalseExclusions, &f.FalseSuspicions, &f.BadWorkAttempts, &f.GoodJobsLost,
		&f.FailedProbes, &f.Caught, &f.ScopedToOffload, &f.ScopedToTransfer, &f.ProbeShare,
	}
}

// finishFigures adds the figures that are known only at the end of a run.
func (w *world) finishFigures() {
	for _, j := range w.jobs {
		if j.state != job.Succeeded && w.workFaultOf(j) < 1 {
			w.figures.GoodJobsLost++
		}
	}
	for _, h := range slices.Concat(w.hosts, w.removed) {
		if h.fault == nil {
			w.countSoundHost(h)
		} else {
			w.countBadHost(h)
		}
	}
	w.figures.ProbeShare = float64(w.probeTime) / float64(w.busyTime)
}

func (w *world) countSoundHost(h *host) {
	if h.wasExcluded {
		w.figures.FalseExclusions++
	}
	if h.wasSuspect {
		w.figures.FalseSuspicions++
	}
}

func (w *world) countBadHost(h *host) {
	share := 1 / float64(len(w.nodeFaults))
	if h.wasExcluded {
		w.figures.Caught += share
	}
	if slices.Equal(h.Scope, job.Traits{job.KVOffload}) {
		w.figures.ScopedToOffload += share
	}
	if slices.Equal(h.Scope, job.Traits{job.KVTransfer}) {
		w.figures.ScopedToTransfer += share
	}
}

// A Report sets the production policy beside two simpler ones.
type Report struct {
	Scenario  string `json:"scenario"`
	Simulated bool   `json:"simulated"`
	Seeds     int    `json:"seeds"`
	FirstSeed uint64 `json:"first_seed"`
	Figures
	// Strikes excludes a node for 24 hours after three failures in a row, and None never does.
	Strikes Figures `json:"strikes"`
	None    Figures `json:"none"`
}

// Run simulates the scenario once for each seed and policy.
func (s Scenario) Run(firstSeed uint64, seeds int) Report {
	return Report{
		Scenario:  s.Name,
		Simulated: true,
		Seeds:     seeds,
		FirstSeed: firstSeed,
		Figures:   s.mean(production, firstSeed, seeds),
		Strikes:   s.mean(threeStrikes, firstSeed, seeds),
		None:      s.mean(noPolicy, firstSeed, seeds),
	}
}

func (s Scenario) mean(p policy, firstSeed uint64, seeds int) Figures {
	runs := make([]Figures, seeds)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range runs {
		group.Go(func() error {
			runs[i] = newWorld(s, p, firstSeed+uint64(i)).run()
			return nil
		})
	}
	_ = group.Wait() // no run returns an error
	return meanOf(runs)
}

func meanOf(runs []Figures) Figures {
	var mean Figures
	sums := mean.averaged()
	var lost []float64
	for _, run := range runs {
		for i, figure := range run.averaged() {
			*sums[i] += *figure
		}
		lost = append(lost, run.LostAttempts)
	}
	for _, sum := range sums {
		*sum = math.Round(*sum/float64(len(runs))*1e4) / 1e4
	}
	slices.Sort(lost)
	p95Rank := (len(lost)*95 + 99) / 100 // rounded up
	mean.LostP95 = lost[p95Rank-1]
	return mean
}
