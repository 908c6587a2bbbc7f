package load_test

import (
	"cmp"
	"slices"
	"testing"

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
		"InferenceX's":              {warmup: 8, measured: 40, shortest: 409},
		"counts and ratio":          {load: plan.FixedLoad{Requests: 7, Warmup: new(0), RangeRatio: new(1.0)}, measured: 7, shortest: 512},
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

func TestRequestRateHoldsRequestsBack(t *testing.T) {
	cfg := mockRun(t, 40, answer)
	cfg.Fixed = plan.FixedLoad{Requests: 40, Warmup: new(0), Rate: 50}
	result, err := load.RunFixed(t.Context(), cfg)
	testrig.Check(t, err)
	if seconds := result.Run.Duration; seconds < 0.5 {
		t.Errorf("40 requests at 50 a second took %v s", seconds)
	}
}
