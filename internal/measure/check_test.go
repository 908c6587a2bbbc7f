package measure_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"gpusweep/internal/failure"
	"gpusweep/internal/job"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

const notValid = "the result is not valid: "

// A verdict is what the check should say: an error, a warning, or with neither nothing at all.
type verdict struct{ failure, warning string }

func (want verdict) check(t *testing.T, result measure.Result, err error) job.Measurement {
	t.Helper()
	var m job.Measurement
	if err == nil {
		m, err = measure.Measure(result)
	}
	if want.failure != "" {
		testrig.WantError(t, err, want.failure)
		wantKnownClass(t, err)
		return m
	}
	testrig.Check(t, err)
	if want.warning == "" && len(m.Warnings) > 0 {
		t.Errorf("a sound result has the warnings %q", m.Warnings)
	}
	testrig.WantText(t, strings.Join(m.Warnings, "\n"), want.warning)
	return m
}

// wantKnownClass checks that a result that cannot be true is not held against the node.
func wantKnownClass(t *testing.T, cause error) {
	t.Helper()
	catalog, err := failure.Load()
	testrig.Check(t, err)
	c := catalog.Classifier()
	testrig.Check(t, c.Read("", strings.NewReader(cause.Error())))
	want := "request-errors"
	if strings.HasPrefix(cause.Error(), notValid) {
		want = "invalid-result"
	}
	if found := c.Finding(); found.Class != want || (want == "invalid-result" && found.Blame != job.BlameConfig) {
		t.Errorf("%q is classed as %+v, want %s", cause, found, want)
	}
}

// streamOf describes a reply with a first chunk, and then some copies of another.
func streamOf(first string, copies int, later string) (s measure.Streamed) {
	s.Add([]byte(first))
	for range copies {
		s.Add([]byte(later))
	}
	return s
}

func TestRecordsOfBothLoadsAreChecked(t *testing.T) {
	words := func(n int) string { return strings.Repeat(" word", n) }
	every := func(change func(*measure.Record)) func([]measure.Record) {
		return func(records []measure.Record) {
			for i := range records {
				change(&records[i])
			}
		}
	}
	streaming := func(s measure.Streamed) func([]measure.Record) {
		return every(func(r *measure.Record) { r.Streamed = s })
	}
	// A reply of 100 tokens waits for its first chunk, and then has the gaps that a function gives.
	paced := func(ttft float64, chunks int, gapBefore func(chunk int) float64) func([]measure.Record) {
		return every(func(r *measure.Record) {
			r.TTFT, r.E2EL = ttft, ttft
			for chunk := 1; chunk < chunks; chunk++ {
				r.Pace.Add(gapBefore(chunk))
				r.E2EL += gapBefore(chunk)
			}
			r.Full = r.E2EL
		})
	}
	batches := func(size int, within, between float64) func(int) float64 {
		return func(chunk int) float64 {
			if chunk%size == 0 {
				return between
			}
			return within
		}
	}
	withheld := streamOf("a", 10, " two words, or so")
	withheld.WithheldTokens = 50

	for name, tc := range map[string]struct {
		change func([]measure.Record)
		want   verdict
	}{
		"sound":           {func([]measure.Record) {}, verdict{}},
		"a chat template": {every(func(r *measure.Record) { r.InputTokens += 70 }), verdict{}},
		"stops early": {
			every(func(r *measure.Record) { r.OutputTokens = 43 }),
			verdict{warning: "generated 43 output tokens a request, and 100 were asked for"},
		},
		"runs on": {every(func(r *measure.Record) { r.OutputTokens = 150 }), verdict{warning: "150 output tokens"}},
		"counts too few prompt tokens": {
			every(func(r *measure.Record) { r.InputTokens = 8 }),
			verdict{warning: "counted 8 prompt tokens a request, and 256 were asked for"},
		},
		"counts too many": {every(func(r *measure.Record) { r.InputTokens = 512 }),
			verdict{warning: "512 prompt tokens"}},

		"no prompt tokens": {func(r []measure.Record) { r[3].InputTokens = 0 },
			verdict{failure: "0 prompt tokens"}},
		"no output tokens": {func(r []measure.Record) { r[3].OutputTokens = 0 },
			verdict{failure: "0 output tokens"}},
		"negative output tokens": {func(r []measure.Record) { r[3].OutputTokens = -5 },
			verdict{failure: "-5 output tokens"}},
		"far too many": {
			func(r []measure.Record) { r[3].InputTokens = 1e15 }, verdict{failure: "1000000000000000 prompt tokens"},
		},
		"more hits than tokens": {
			func(r []measure.Record) { r[3].CachedTokens = new(50 * 256) }, verdict{failure: "cache hit rate of 5000%"},
		},

		"held to the end":        {paced(1, 100, batches(100, 1e-6, 0)), verdict{warning: "about 99% of the tokens"}},
		"held in batches":        {paced(0.65, 100, batches(65, 0, 0.35)), verdict{warning: "about 64% of the tokens"}},
		"and passed on slowly":   {paced(0.2, 100, batches(20, 3e-4, 0.2)), verdict{warning: "about 19% of the"}},
		"held with an interval":  {paced(1, 5, batches(5, 1e-6, 0)), verdict{warning: "a gateway hold the stream?"}},
		"a step's tokens apart":  {paced(0.1, 100, batches(4, 0, 0.03)), verdict{}},
		"slowly at the end":      {paced(1, 100, batches(1, 0, 2e-4)), verdict{warning: "about 99% of the tokens"}},
		"5,000 tokens/s":         {paced(0.3, 100, batches(1, 0, 2e-4)), verdict{}},
		"paused for a prefill":   {paced(0.1, 100, batches(60, 2e-3, 0.7)), verdict{}},
		"steps of twenty tokens": {paced(0.1, 6, batches(1, 0, 0.18)), verdict{}},

		"one fails": {func(r []measure.Record) { r[3].Error = &measure.RequestError{Code: 500} }, verdict{}},
		"many fail": {
			func(r []measure.Record) {
				every(func(r *measure.Record) { r.Error = &measure.RequestError{Code: 500} })(r[:9])
			},
			verdict{failure: "9 of 80 requests failed, over the limit"},
		},
		"one is lost": {
			func(r []measure.Record) { r[3].Error = &measure.RequestError{Type: measure.Unanswered} },
			verdict{warning: "never answered 1 of 80 requests"},
		},

		"a token in each chunk": {streaming(streamOf(" word", 99, " word")), verdict{}},
		"one-letter tokens":     {streaming(streamOf("x", 99, "x")), verdict{}},
		"speculation":           {streaming(streamOf(" first", 33, words(3))), verdict{}},
		"a stream interval":     {streaming(streamOf(" first", 5, words(20))), verdict{}},
		"special tokens":        {streaming(streamOf(" word", 33, "")), verdict{}},
		"half in the first": {streaming(streamOf(words(50), 50, " word")),
			verdict{warning: "overstated: in 80 of 80 replies, about 50%"}},
		"all in the first": {streaming(streamOf(words(100), 0, "")),
			verdict{warning: "interactivity is overstated"}},
		"reasoning not streamed": {streaming(streamOf(" word", 19, " word")),
			verdict{warning: "about 81% of the tokens"}},
		"and the rest batched": {streaming(streamOf(" word", 9, words(2))),
			verdict{warning: "interactivity is overstated"}},
		"and the usage says so": {streaming(withheld), verdict{warning: "interactivity is overstated"}},
	} {
		t.Run(name, func(t *testing.T) {
			records := make([]measure.Record, 80)
			for i := range records {
				records[i] = measure.Record{
					Start: time.Unix(int64(i), 0), End: time.Unix(int64(i+1), 0), TTFT: 0.1, E2EL: 1, Full: 1,
					RecordedInput: 256, InputTokens: 256, RequestedOutput: 100, OutputTokens: 100,
				}
			}
			tc.change(records)
			seen := measure.Observed{Records: records}
			point := job.Point{TP: 1, Conc: 1}
			for _, result := range []measure.Result{measure.New(point, seen),
				measure.NewFixed(point, seen, new(measure.Gaps), 80)} {
				work := tc.want.check(t, result, nil).Summary.Work
				if tc.want.failure == "" &&
					(work.Input.Asked != 256 || work.Output.Actual != float64(records[0].OutputTokens)) {
					t.Errorf("the work is stored as %+v", work)
				}
			}
		})
	}
}

func TestFixedLengthScriptsAreChecked(t *testing.T) {
	// A later member replaces an earlier one.
	const sound = `{"max_concurrency": 16, "num_prompts": 160, "completed": 160, "model_id": "NaN",
		"total_input_tokens": 147000, "total_output_tokens": 73000,
		"total_token_throughput": 2200, "output_throughput": 730,
		"median_ttft_ms": 50, "median_tpot_ms": 10`
	with := func(members string) string { return sound + "," + members + "}" }
	for file, want := range map[string]verdict{
		sound + "}":                                  {},
		"\uFEFF" + sound + "}\r\n":                   {},
		with(`"std_itl_ms": NaN`):                    {},
		with(`"p99_itl_ms": -Infinity`):              {},
		with(`"std_itl_ms": null`):                   {},
		with(`"ttfts": [0.1, NaN]`):                  {},
		with(`"completed": 153`):                     {},
		with(`"completed": 40`):                      {failure: "120 of 160 requests failed, over the limit of 5%"},
		with(`"completed": 0`):                       {failure: "160 of 160 requests failed"},
		with(`"completed": -3`):                      {failure: notValid + "the script's file has completed: -3"},
		with(`"completed": 170`):                     {failure: "of num_prompts: 160"},
		with(`"completed": null`):                    {failure: "no number for completed"},
		with(`"completed": "160"`):                   {failure: notValid},
		with(`"output_throughput": null`):            {failure: "no number for output_throughput"},
		with(`"output_throughput": NaN`):             {failure: "no number for output_throughput"},
		with(`"output_throughput": 9000`):            {failure: "output throughput of 9000"},
		with(`"total_token_throughput": -24`):        {failure: "throughput of -24 tokens/s"},
		with(`"total_input_tokens": 1e15`):           {failure: "prompt tokens a request"},
		with(`"total_output_tokens": 0`):             {failure: "total_output_tokens: 0"},
		with(`"median_tpot_ms": null`):               {failure: "median_tpot_ms: null"},
		with(`"p90_e2el_ms": -1`):                    {failure: "p90_e2el of -0.001 s"},
		with(`"duration": 100`):                      {},
		with(`"duration": 0`):                        {failure: "duration: 0"},
		with(`"duration": 1000`):                     {failure: "730 tokens/s, but its 73000 tokens in 1000 s make 73"},
		with(`"total_token_throughput": 22000`):      {failure: "a total throughput of 22000 tokens/s"},
		with(`"median_tpot_ms": 0.00002`):            {warning: "no engine gives a user 50000000 tokens/s"},
		with(`"median_tpot_ms": 1`):                  {warning: "0.8 at once, and the concurrency is 16"},
		with(`"median_tpot_ms": 100`):                {warning: "72.9 at once, and the concurrency is 16"},
		with(`"mean_tpot_ms": 20, "std_tpot_ms": 1`): {warning: "the median tpot of 0.01 s is not of the requests"},
		with(`"mean_ttft_ms": 50, "mean_tpot_ms": 10, "mean_e2el_ms": 4600`): {},
		with(`"mean_ttft_ms": 50, "mean_tpot_ms": 10, "mean_e2el_ms": 9000`): {warning: "went on for 8.95 s"},
		with(`"completed": 16, "num_prompts": 16, "total_input_tokens": 14700, "total_output_tokens": 7300`): {
			warning: "16 requests where 160 are usual",
		},
		with(`"total_output_tokens": 6880, "output_throughput": 68.8, "total_token_throughput": 1539`): {
			warning: "generated 43 output tokens a request, and 461 were asked for",
		},
		with(`"max_concurrency": 4`): {warning: "a concurrency of 4, and 16 was asked for"},
		`{"completed": 10}`:          {failure: "no number for total_token_throughput"},
		`null`:                       {failure: notValid},
		``:                           {failure: notValid},
		sound:                        {failure: notValid},

		`{"completed": 40, "total_token_throughput": 9, "output_throughput": 3}`: {
			warning: "40 requests where 160 are usual",
		},
	} {
		t.Run(strings.TrimPrefix(file, sound), func(t *testing.T) {
			point := job.Point{Scenario: job.FixedSeqLen, TP: 1, Conc: 16, ISL: 1024, OSL: 512}
			result, err := measure.ReadScript(point, []byte(file))
			if m := want.check(t, result, err); strings.Contains(string(m.Metrics), "_itl") {
				t.Errorf("a statistic that is no number was kept: %s", m.Metrics)
			}
		})
	}
}

func TestQueueAtAVeryFastServerIsNoHold(t *testing.T) {
	var seen measure.Observed
	for i := range 1000 { // each waits for the 49 before it, and then takes 20 ms
		start := time.UnixMilli(int64(20 * i))
		r := measure.Record{
			Start: start, End: start.Add(time.Second), TTFT: 0.98, E2EL: 1, InputTokens: 8, OutputTokens: 101,
		}
		for range 100 {
			r.Pace.Add(2e-4)
		}
		seen.Records = append(seen.Records, r)
	}
	verdict{}.check(t, measure.NewFixed(job.Point{Conc: 50}, seen, new(measure.Gaps), 21), nil)
}

func TestScriptsChunksThatCameInBatchesAreFlagged(t *testing.T) {
	for std, want := range map[int]verdict{17: {}, 80: {warning: "chunks came about 65 at a time"}} {
		result, err := measure.ReadFixed(job.Point{TP: 1, Conc: 1, ISL: 220, OSL: 220}, fmt.Appendf(nil,
			`{"completed": 10, "duration": 20, "total_token_throughput": 200, "output_throughput": 100,
			"median_ttft_ms": 50, "median_tpot_ms": 10,
			"mean_itl_ms": 10, "median_itl_ms": 0.01, "std_itl_ms": %d}`, std))
		want.check(t, result, err)
	}
}

func TestOnlyAClosedLoopMustKeepItsLanesBusy(t *testing.T) {
	for name, tc := range map[string]struct {
		point job.Point
		want  verdict
	}{
		"all lanes":      {job.Point{Conc: 1}, verdict{}},
		"one lane of 64": {job.Point{Conc: 64}, verdict{warning: "1.0 at once, and the concurrency is 64"}},
		"a rate":         {job.Point{Rate: 1}, verdict{}},
		"a capped rate":  {job.Point{Rate: 1, Conc: 64}, verdict{}},
		"recorded times": {job.Point{Speed: 2}, verdict{}},
	} {
		t.Run(name, func(t *testing.T) {
			tc.want.check(t, measure.NewFixed(tc.point, tenRequests(), new(measure.Gaps), 10), nil)
		})
	}
}

func TestAgenticScriptsAreChecked(t *testing.T) {
	const sound = `{"conc": 4, "num_requests_total": 110, "num_requests_successful": 100, "note": "Infinity",
		"request_accounting": {"records_warmup_dropped": 8},
		"server_metrics": {"cache": {"overall_cache_hit_rate": 0.9}},
		"request_metrics": {
			"throughput": {"duration_seconds": 3590, "per_gpu": {"total_tput_tps": 265, "output_tput_tps": 14}},
			"latency": {"ttft": {"p50": 0.5, "std": 0.1}, "intvty": {"p50": 100}, "itl": {"p50": 0.01},
				"full_response_itl": {"p50": 0.0101}},
			"tokens": {"input": {"mean": 9000}, "output_actual": {"mean": 500, "p50": 400},
				"output_expected": {"mean": 520}}}}`
	for _, tc := range []struct {
		from, to string
		want     verdict
	}{
		{`"std": 0.1`, `"std": NaN`, verdict{}},
		{`"num_requests_successful": 100`, `"num_requests_successful": 40`,
			verdict{failure: "62 of 102 requests failed"}},
		{`"num_requests_successful": 100`, `"num_requests_successful": -3`, verdict{failure: "-3 successful"}},
		{`"num_requests_total": 110`, `"num_requests_total": null`, verdict{failure: "num_requests_total: 0"}},
		{`"total_tput_tps": 265`, `"total_tput_tps": 2650`, verdict{failure: "950000 tokens in 3590 s make 264.6"}},
		{`{"p50": 100}`, `{"p50": 1000}`, verdict{warning: "the time between tokens makes it 100"}},
		{`"total_tput_tps": 265`, `"total_tput_tps": NaN`, verdict{failure: "a throughput of 0"}},
		{`rate": 0.9`, `rate": 50`, verdict{failure: "a cache hit rate of 5000%"}},
		{`"mean": 520`, `"mean": 5200`, verdict{warning: "500 output tokens a request, and 5200"}},
		{`3590, "per_gpu": {"total_tput_tps": 265, "output_tput_tps": 14`,
			`600, "per_gpu": {"total_tput_tps": 1583, "output_tput_tps": 83`,
			verdict{warning: "for 600 s, and 3600 s were asked for"}},
		{`0.0101`, `0.02`, verdict{warning: "give 50 tokens/s per user to their end, not 100"}},
	} {
		t.Run(tc.to, func(t *testing.T) {
			point := job.Point{Scenario: job.Agentic, Conc: 4, Duration: 3600}
			result, err := measure.ReadScript(point, []byte(strings.Replace(sound, tc.from, tc.to, 1)))
			m := tc.want.check(t, result, err)
			if tc.want == (verdict{}) {
				testrig.WantText(t, string(m.Metrics), `"note":"Infinity"`, `"ttft":{"p50":0.5}`)
			}
		})
	}
}

func TestAIPerfIsChecked(t *testing.T) {
	record := func(output, mismatch float64) string {
		return fmt.Sprintf(`{"metadata": {"request_start_ns": 1000000000, "request_end_ns": 2000000000}, "metrics": {
			"time_to_first_token": {"value": 100}, "request_latency": {"value": 1000},
			"input_sequence_length": {"value": 900},
			"output_sequence_length": {"value": %g}, "osl_mismatch_diff_pct": {"value": %g}}}`+"\n", output, mismatch)
	}
	hits := func(n int) string {
		return fmt.Sprintf(`{"metrics": {"vllm:prefix_cache_hits": {"series": [{"stats": {"total": %d}}]},
			"vllm:prefix_cache_queries": {"series": [{"stats": {"total": 100}}]}}}`, n)
	}
	for name, tc := range map[string]struct {
		requests, server string
		want             verdict
	}{
		"sound": {record(64, 0) + `{"metadata": {"was_cancelled": true}}`, hits(90), verdict{}},
		"stops early": {record(2, -96.875), hits(90),
			verdict{warning: "2 output tokens a request, and 64 were asked for"}},
		"held": {
			strings.Replace(record(64, 0), `"metrics": {`,
				`"metrics": {"inter_chunk_latency": {"value": [0, 0, 900]},`, 1),
			hits(90), verdict{warning: "about 50% of the tokens came at once"},
		},
		"negative":       {record(-5, 0), hits(90), verdict{failure: "-5 output tokens"}},
		"too many hits":  {record(64, 0), hits(5000), verdict{failure: "cache hit rate of 5000%"}},
		"without counts": {record(64, 0) + `{}`, hits(90), verdict{failure: "1 of 2 requests failed"}},
		"cut short":      {`{"metadata": `, hits(90), verdict{failure: notValid + "AIPerf's profile_export.jsonl"}},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := measure.ReadAIPerf(job.Point{TP: 1}, fstest.MapFS{
				measure.AIPerfRequests:       {Data: []byte(tc.requests)},
				measure.AIPerfSummary:        {Data: []byte(`{"metadata": {"submission_valid": true}}`)},
				"server_metrics_export.json": {Data: []byte(tc.server)},
			}, time.UTC, nil)
			tc.want.check(t, result, err)
		})
	}
}
