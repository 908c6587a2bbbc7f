package analysis

import (
	"slices"
	"testing"
	"time"

	"gpusweep/internal/job"
)

func nightlyResult(night int) job.Result {
	r := job.Result{ID: int64(night), Config: "c", Arm: "arm", Accepted: true, CreatedAt: time.Unix(int64(night)*86400, 0)}
	r.Point = job.Point{Image: "vllm:1", ModelPrefix: "m", Runner: "cluster:b300-nv", TP: 8, Conc: 4}
	r.Recipe = "r"
	r.Summary.ThroughputPerGPU = 1000
	r.Environment.ImageDigest = "sha256:aaaaaaaaaaaaaaaa"
	return r
}

func TestWhatASeriesSpansAndMarks(t *testing.T) {
	for _, test := range []struct {
		name       string
		edit       func(*job.Result)
		sameSeries bool
		changes    []string
	}{
		{"nothing", func(*job.Result) {}, true, nil},
		{"a warning", func(r *job.Result) { r.Warnings = []string{"doubt"} }, true, nil},
		{"the image", func(r *job.Result) { r.Point.Image, r.Arm = "vllm:2", "other" }, true, []string{"image vllm:1 → vllm:2"}},
		{"the recipe", func(r *job.Result) { r.Recipe, r.Arm = "q", "other" }, true, []string{"recipe r → q"}},
		{"the recipe's text", func(r *job.Result) { r.Arm = "other" }, true, []string{"recipe or config edited"}},
		{"a moved tag", func(r *job.Result) { r.Environment.ImageDigest = "sha256:bbbbbbbbbbbbbbbb" }, true,
			[]string{"image digest aaaaaaaaaaaa → bbbbbbbbbbbb"}},
		{"an unknown digest", func(r *job.Result) { r.Environment.ImageDigest = "" }, true, nil},
		{"the concurrency", func(r *job.Result) { r.Point.Conc = 8 }, false, nil},
		{"the config", func(r *job.Result) { r.Config = "d" }, false, nil},
		{"a shorter run", func(r *job.Result) { r.Shortened = true }, false, nil},
		{"a simulated run", func(r *job.Result) { r.Simulated = true }, false, nil},
	} {
		before := nightlyResult(1)
		after := nightlyResult(2)
		test.edit(&after)
		same := SeriesOf(&before).Key == SeriesOf(&after).Key
		if same != test.sameSeries {
			t.Errorf("%s: same series is %t", test.name, same)
		}
		changes := Steps([]job.Result{after, before})[1].Changes
		if !slices.Equal(changes, test.changes) {
			t.Errorf("%s: the changes are %q, want %q", test.name, changes, test.changes)
		}
	}
}

func TestAReusedMeasurementIsOneStep(t *testing.T) {
	reused := nightlyResult(1)
	reused.ID = 9
	reused.Published = true
	reused.ReusedFrom = &job.Origin{Result: 1}
	later := nightlyResult(2)
	later.Summary.ThroughputPerGPU = 900
	steps := Steps([]job.Result{nightlyResult(1), later, reused})
	if len(steps) != 2 || !steps[0].Published || *steps[1].Throughput != -10 {
		t.Errorf("got %+v, want a published step and a fall of 10%%", steps)
	}
}

func TestCostOfAMillionTokens(t *testing.T) {
	r := nightlyResult(1) // 3.6 million tokens in a GPU-hour
	for want, prices := range map[string]Prices{"2.00": {"b300": 7.2, "": 1}, "0.500": {"": 1.8}, "": {"h200": 1}, "200": {"": 720}} {
		if got := FormatAmount(prices.PerMillionTokens(&r)); got != want {
			t.Errorf("at %v the cost is %q, want %q", prices, got, want)
		}
	}
	for _, text := range []string{"", "0", "-1", "NaN", "Inf", "4,50"} {
		if (Prices{}).Set("b300", text) == nil {
			t.Errorf("%q was taken for a price", text)
		}
	}
}
