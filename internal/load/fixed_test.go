package load_test

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"gpusweep/internal/load"
	"gpusweep/internal/measure"
	"gpusweep/internal/plan"
	"gpusweep/internal/testrig"
)

func TestFixedLoadIsAsAskedFor(t *testing.T) {
	for name, tc := range map[string]struct {
		load             plan.FixedLoad
		chat             bool
		warmup, measured int
		shortest         int
	}{
		"InferenceX's": {warmup: 8, measured: 40, shortest: 409},
		"counts and ratio": {load: plan.FixedLoad{Requests: 7, Warmup: new(0), RangeRatio: new(1.0)},
			measured: 7, shortest: 512},
		"a template counts towards": {chat: true, warmup: 8, measured: 40, shortest: 409},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := setUp(t, "")
			cfg.Fixed = tc.load
			cfg.Chat = tc.chat
			result, err := load.RunFixed(t.Context(), cfg)
			testrig.Check(t, err)
			records := readRequests(t, cfg)
			if len(records) != tc.warmup+tc.measured || result.Summary().Requests != tc.measured {
				t.Fatalf("%d requests were sent, and %d measured", len(records), result.Summary().Requests)
			}
			for _, r := range records[tc.warmup:] {
				if r.InputTokens != r.RecordedInput || r.InputTokens < tc.shortest || r.InputTokens > 512 {
					t.Errorf("a prompt has %d tokens, and %d were asked for", r.InputTokens, r.RecordedInput)
				}
			}
		})
	}
}

func TestSeedDecidesTheLengths(t *testing.T) {
	cfg := setUp(t, "")
	lengths := func(seed uint64) (tokens []int) {
		cfg.Fixed = plan.FixedLoad{Requests: 8, Warmup: new(0), Seed: seed}
		_, err := load.RunFixed(t.Context(), cfg)
		testrig.Check(t, err)
		records := readRequests(t, cfg)
		slices.SortFunc(records, func(a, b measure.Record) int { return cmp.Compare(a.Turn, b.Turn) })
		for _, r := range records {
			tokens = append(tokens, r.InputTokens)
		}
		return tokens
	}
	first := lengths(1)
	if again := lengths(1); !slices.Equal(first, again) {
		t.Errorf("one seed gave %v and then %v", first, again)
	}
	if other := lengths(2); slices.Equal(first, other) {
		t.Errorf("two seeds both gave %v", first)
	}
}

func TestRequestsAreSentWhenTheyAreDue(t *testing.T) {
	const count, rate, seed = 40, 50, 7
	cfg := mockRun(t, count, answer)
	cfg.Fixed = plan.FixedLoad{Requests: count, Warmup: new(0), Rate: rate, Seed: seed}
	_, err := load.RunFixed(t.Context(), cfg)
	testrig.Check(t, err)

	// Each request implies when the run began. A busy machine only ever makes one late, so the earliest time
	// that some requests imply is the truest. At any other rate, the first and the last would disagree.
	due := make([]time.Duration, count)
	next := load.FreeArrivals(rate, seed)
	for i := 1; i < count; i++ {
		due[i] = next()
	}
	began := make([]time.Time, count)
	for _, r := range readRequests(t, cfg) {
		began[r.Turn-1] = r.Start.Add(-due[r.Turn-1])
	}
	first := slices.MinFunc(began[:count/4], time.Time.Compare)
	last := slices.MinFunc(began[count-count/4:], time.Time.Compare)
	if drift := last.Sub(first); drift.Abs() > due[count-1]/10 {
		t.Errorf("over %s, the requests drifted from their schedule by %s", due[count-1], drift)
	}
}
