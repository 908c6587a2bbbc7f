package analysis

import (
	"cmp"
	"slices"

	"gpusweep/internal/job"
)

// Frontier returns the results that no other beats in both throughput and another figure, the best in that
// figure first. A result that is not trusted is never on it, and beats nothing.
func Frontier(results []*job.Result, against Figure) []*job.Result {
	return frontierOf(results, Throughput, against)
}

// frontierOf is [Frontier] for any figure of which more is better.
func frontierOf(results []*job.Result, figure, against Figure) []*job.Result {
	competing := slices.DeleteFunc(slices.Clone(results), func(r *job.Result) bool {
		unknownLatency := !against.HigherIsBetter && against.Of(&r.Summary) <= 0
		return unknownLatency || !Trusted(r)
	})
	slices.SortStableFunc(competing, func(a, b *job.Result) int {
		order := cmp.Compare(against.Of(&a.Summary), against.Of(&b.Summary))
		if against.HigherIsBetter {
			order = -order
		}
		return cmp.Or(order, cmp.Compare(figure.Of(&b.Summary), figure.Of(&a.Summary)))
	})
	var unbeaten []*job.Result
	highest := 0.0
	for _, r := range competing {
		if value := figure.Of(&r.Summary); value > highest {
			highest = value
			unbeaten = append(unbeaten, r)
		}
	}
	return unbeaten
}
