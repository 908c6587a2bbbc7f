package scenario

import (
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Figures are means per run.
type Figures struct {
	LostAttempts    float64 `json:"lost_attempts"` // users' attempts that a bad node spoiled
	LostP95         float64 `json:"lost_attempts_p95"`
	FalseExclusions float64 `json:"false_exclusions"`  // healthy nodes that were quarantined
	BadWorkAttempts float64 `json:"bad_work_attempts"` // spent on arms that can never pass
	GoodJobsLost    float64 `json:"good_jobs_lost"`
	FailedProbes    float64 `json:"failed_probes"` // on a bad node, before its first quarantine
	Caught          float64 `json:"caught"`        // share of bad nodes that were quarantined
	ScopedToOffload float64 `json:"scoped_to_offload"`
	ProbeShare      float64 `json:"probe_share"` // of busy time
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
	return Report{s.Name, true, seeds, firstSeed, s.mean(production, firstSeed, seeds), s.mean(strikes, firstSeed, seeds), s.mean(none, firstSeed, seeds)}
}

func (s Scenario) mean(p policy, firstSeed uint64, seeds int) (mean Figures) {
	runs, lost := make([]Figures, seeds), make([]float64, seeds)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range runs {
		group.Go(func() error {
			runs[i] = newWorld(s, p, firstSeed+uint64(i)).run()
			lost[i] = runs[i].LostAttempts
			return nil
		})
	}
	_ = group.Wait() // no run returns an error
	for i, field := range mean.fields() {
		for j := range runs {
			*field += *runs[j].fields()[i]
		}
		*field = math.Round(*field/float64(seeds)*1e4) / 1e4
	}
	slices.Sort(lost)
	mean.LostP95 = lost[(seeds*95+99)/100-1]
	return mean
}

func (f *Figures) fields() []*float64 {
	return []*float64{&f.LostAttempts, &f.FalseExclusions, &f.BadWorkAttempts, &f.GoodJobsLost, &f.FailedProbes, &f.Caught, &f.ScopedToOffload, &f.ProbeShare}
}
