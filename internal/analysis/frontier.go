package analysis

import (
	"cmp"
	"slices"

	"gpusweep/internal/job"
)

// Frontier returns the results that no other beats in both throughput and another figure, the best in that
// figure first. A result of other work than was asked for is never on it, and beats nothing.
func Frontier(results []*job.Result, against Figure) []*job.Result {
	competing := slices.DeleteFunc(slices.Clone(results), func(r *job.Result) bool {
		unknownLatency := !against.HigherIsBetter && against.Of(&r.Summary) <= 0
		return unknownLatency || !DidItsWork(&r.Summary)
	})
	slices.SortStableFunc(competing, func(a, b *job.Result) int {
		order := cmp.Compare(against.Of(&a.Summary), against.Of(&b.Summary))
		if against.HigherIsBetter {
			order = -order
		}
		return cmp.Or(order, cmp.Compare(b.Summary.ThroughputPerGPU, a.Summary.ThroughputPerGPU))
	})
	var unbeaten []*job.Result
	highest := 0.0
	for _, r := range competing {
		if r.Summary.ThroughputPerGPU > highest {
			highest = r.Summary.ThroughputPerGPU
			unbeaten = append(unbeaten, r)
		}
	}
	return unbeaten
}
