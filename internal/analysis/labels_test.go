package analysis

import (
	"testing"

	"gpusweep/internal/job"
)

func TestLabelsShowWhatDiffers(t *testing.T) {
	varies := func(name, value string) edit {
		return func(r *job.Result) { r.Variant = job.Variant{{Name: name, Value: value}} }
	}
	for _, test := range []struct {
		change edit
		shown  Shown
		want   string
	}{
		{func(r *job.Result) { r.Point.TP = 4 }, Shown{}, "tp8 | tp4"},
		{func(r *job.Result) { r.Point.SpecDecoding = "mtp" }, Shown{}, "tp8 | tp8 mtp"},
		{func(r *job.Result) { r.Point.ModelPrefix = "big" }, Shown{}, "m tp8 | big tp8"},
		{func(r *job.Result) { r.Point.ModelPrefix = "big" }, Shown{Model: true}, "tp8 | tp8"},
		{
			func(r *job.Result) { r.Point.ModelPrefix, r.Point.Precision = "big", "fp8" },
			Shown{Model: true}, "tp8 | tp8",
		},
		{func(r *job.Result) { r.Point.Precision = "fp8" }, Shown{Model: true}, "tp8 | fp8 tp8"},
		{func(r *job.Result) { r.Point.Runner = "cluster:mi355x-a" }, Shown{}, "b300 tp8 | mi355x tp8"},
		{func(r *job.Result) { r.Point.Image = "org/vllm:2" }, Shown{}, "tp8 vllm:1 | tp8 vllm:2"},
		{func(r *job.Result) { r.Point.Image = "fork/vllm:1" }, Shown{}, "tp8 org/vllm:1 | tp8 fork/vllm:1"},
		{func(r *job.Result) { r.Sweep = 2 }, Shown{}, "tp8 s1 | tp8 s2"},
		{func(r *job.Result) { r.Sweep = 2 }, Shown{Sweep: true}, "tp8 | tp8"},
		{func(r *job.Result) { r.Config = "other" }, Shown{}, "tp8 c | tp8 other"},
		{func(r *job.Result) { r.Config = "other" }, Shown{Config: true}, "tp8 | tp8"},
		{func(r *job.Result) { r.Config, r.Recipe = "tuned", "command" }, Shown{}, "tp8 | tuned tp8"},
		{func(r *job.Result) { r.Point.Workload = "dir/chats.jsonl" }, Shown{}, "tp8 | tp8 chats.jsonl"},
		{func(r *job.Result) { r.Point.Workload, r.Point.OSL = "a.csv", 16 }, Shown{}, "tp8 | tp8 a.csv osl 16"},
		{endpoint(0), Shown{Config: true}, "b300 tp8 | c endpoint"},
		{func(r *job.Result) { r.Point.Rate = 2 }, Shown{}, "tp8 | tp8 poisson"},
		{dram(200), Shown{}, "tp8 0 GB | tp8 200 GB"},
		{varies("max-num-seqs", "8"), Shown{}, "tp8 | tp8 max-num-seqs=8"},
		{varies("max-num-seqs", "8"), Shown{Variant: true}, "tp8 | tp8"},
		{func(r *job.Result) { r.Point.TP = 2; varies("tensor-parallel-size", "2")(r) }, Shown{}, "tp8 | tp2"},
		{func(r *job.Result) { r.Point.Conc = 2 }, Shown{}, "tp8 | tp8"},
	} {
		pair := []job.Result{measured(1, 1, 1), measured(1, 2, 1, test.change)}
		labels := NewLabels(pair, nil, test.shown)
		if got := labels.OfResult(pair[0]) + " | " + labels.OfResult(pair[1]); got != test.want {
			t.Errorf("the labels are %q, want %q", got, test.want)
		}
	}
}

func TestRowsThatDifferInTheirRecipeAreNamedByIt(t *testing.T) {
	rows := []job.Result{measured(1, 1, 1, gang("dir/a.yaml", "X=1")), measured(1, 2, 1, gang("dir/b.yaml", "X=1"))}
	if got, want := NewLabels(rows, nil, Shown{}).OfResult(rows[1]), "1xtp8 + 2xtp8 CONFIG_FILE=b.yaml"; got != want {
		t.Errorf("the label is %q, want %q", got, want)
	}
}
