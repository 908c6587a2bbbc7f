package trace

import (
	"math"
	"slices"
)

// count fills in the recorded facts, and each request's theoretical cache hits.
func (t *Trace) count(r *recording) {
	var all []*entry
	for _, e := range r.Requests {
		if e.subagent() {
			t.Subagents++
			t.SubagentRequests += len(e.Requests)
			all = append(all, e.Requests...)
		} else {
			t.TopLevelRequests++
			all = append(all, e)
		}
	}
	slices.SortFunc(all, byStart)
	t.Requests = len(all)
	t.First = all[0].start()
	t.Last = all[len(all)-1].start()
	t.SpanSeconds = round6(t.Last - t.First)

	seen := map[int64]struct{}{}
	var previous []int64
	for _, e := range all {
		e.hits = commonPrefix(previous, e.IDs) // spares most of the lookups
		for _, id := range e.IDs[e.hits:] {
			if _, ok := seen[id]; !ok {
				break
			}
			e.hits++
		}
		for _, id := range e.IDs[e.hits:] {
			seen[id] = struct{}{}
		}
		previous = e.IDs
		t.InputTokens += *e.In
		t.OutputTokens += *e.Out
		t.PeakContext = max(t.PeakContext, *e.In+max(*e.Out, 1))
		t.HitBlocks += e.hits
		t.TotalBlocks += len(e.IDs)
	}
	t.UniqueBlocks = len(seen)
	t.PrefixHitRatio = round6(float64(t.HitBlocks) / float64(max(t.TotalBlocks, 1)))
}

func round6(x float64) float64 { return math.Round(x*1e6) / 1e6 }
