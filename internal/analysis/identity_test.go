package analysis

import (
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"gpusweep/internal/job"
)

// An edit changes how a result was made.
type edit = func(*job.Result)

// measured returns a result of a small single-node point. Its job is the nth of a sweep that ran on the day of its id.
func measured(sweep, n int, throughput float64, edits ...edit) job.Result {
	id := 100*sweep + n
	r := job.Result{ID: int64(id), Job: job.ID(id), Sweep: job.SweepID(sweep), Config: "c", Arm: "arm", Accepted: true}
	r.CreatedAt = time.Unix(int64(sweep*86400+n), 0)
	r.Point = job.Point{
		Image: "org/vllm:1", Model: "org/M", ModelPrefix: "m", Runner: "cluster:b300-nv", TP: 8, Conc: 4,
	}
	r.Recipe = "r"
	r.Summary = job.Summary{Requests: 1, ThroughputPerGPU: throughput, Interactivity: 50}
	r.Environment.ImageDigest = "sha256:aaaaaaaaaaaaaaaa"
	for _, apply := range edits {
		apply(&r)
	}
	return r
}

// gang makes the point a disaggregated one with a recipe, and any other settings.
func gang(recipe string, settings ...string) edit {
	return func(r *job.Result) {
		r.Recipe = recipe
		r.Point.TP, r.Point.MaxConc = 0, 4
		r.Point.Prefill = &job.Workers{Count: 1, TP: 8, PP: 1, PCP: 1, Settings: []string{"CONFIG_FILE=" + recipe}}
		r.Point.Decode = &job.Workers{Count: 2, TP: 8, PP: 1, PCP: 1, Settings: settings}
	}
}

func dram(gb int) edit { return func(r *job.Result) { r.Point.DRAMGB = gb } }

func withImage(image string) edit {
	return func(r *job.Result) { r.Point.Image, r.Arm, r.Experimental = image, image, true }
}

// siblings has the ways in which two arms of one config can differ in their setups alone.
var siblings = map[string][2]edit{
	"DRAM":    {dram(100), dram(200)},
	"recipe":  {gang("old/a.yaml"), gang("old/b.yaml")},
	"setting": {gang("a.yaml", "MTP=1"), gang("a.yaml", "MTP=3")},
	"router":  {func(*job.Result) {}, func(r *job.Result) { r.Point.Router = &job.Component{Name: "smg"} }},
	"offload version": {
		func(r *job.Result) { r.Point.Backend = &job.Component{Name: "lmcache", Version: "1"} },
		func(r *job.Result) { r.Point.Backend = &job.Component{Name: "lmcache", Version: "2"} },
	},
	"KV transfer": {
		func(r *job.Result) { r.Point.KVTransfer = "nixl" }, func(r *job.Result) { r.Point.KVTransfer = "mori" },
	},
	"context":  {func(*job.Result) {}, func(r *job.Result) { r.Point.MaxModelLen = 4096 }},
	"duration": {func(*job.Result) {}, func(r *job.Result) { r.Point.Duration = 60 }},
}

func TestSiblingsNeverHideEachOther(t *testing.T) {
	for name, pair := range siblings {
		t.Run(name, func(t *testing.T) {
			first := []job.Result{measured(1, 1, 480, pair[0]), measured(1, 2, 1000, pair[1])}
			alone := []job.Result{measured(2, 1, 480, pair[0])}
			// The last sweep has a new image, and lists the two the other way round.
			image := func(r *job.Result) { r.Point.Image = "org/vllm:2" }
			last := []job.Result{measured(3, 1, 1000, pair[1], image), measured(3, 2, 480, pair[0], image)}

			c := Compare(Latest(slices.Concat(first, alone)), last, 5)
			if len(c.Points) != 2 || c.Points[0].Before != 102 || c.Points[1].Before != 201 {
				t.Fatalf("the comparison is %+v, want j102 and j201 as the baselines", c)
			}
			if c.Points[0].Arm == c.Points[1].Arm {
				t.Errorf("both arms are named %q", c.Points[0].Arm)
			}
			histories := Histories(slices.Concat(first, alone, last))
			if len(histories) != 2 || len(histories[0]) != 3 || len(histories[1]) != 2 {
				t.Fatalf("got the histories %v, want one of 3 steps and one of 2", histories)
			}
			for _, history := range histories {
				if change := *history.Last().Throughput; change != 0 {
					t.Errorf("an unchanged arm moved by %v%%", change)
				}
			}
		})
	}
}

func TestAnEditedPointIsStillTheSamePoint(t *testing.T) {
	sharesServer := func(r *job.Result) { r.SharedServer, r.Arm = &job.Load{Number: 2}, "arm-shared" }
	edits := map[string][2]edit{
		"a shared server":      {func(*job.Result) {}, sharesServer},
		"an image":             {func(*job.Result) {}, withImage("org/vllm:2")},
		"a higher concurrency": {gang("a.yaml"), func(r *job.Result) { gang("a.yaml")(r); r.Point.MaxConc = 8 }},
		"a moved recipe":       {gang("old/a.yaml"), gang("new/a.yaml")},
		"more GPUs": {
			gang("a.yaml"), func(r *job.Result) { gang("a.yaml")(r); r.Point.Decode.LaunchedGPUs = 24 },
		},
		"the multi-node form": {func(*job.Result) {}, func(r *job.Result) {
			r.Point.TP, r.Point.Prefill, r.Point.Decode = 0, &job.Workers{Count: 1, TP: 8, PP: 1}, &job.Workers{}
		}},
	}
	maps.Copy(edits, siblings)
	for name, pair := range edits {
		t.Run(name, func(t *testing.T) {
			before, after := []job.Result{measured(1, 1, 1000, pair[0])}, []job.Result{measured(2, 1, 500, pair[1])}
			objections := Gate(Side{Results: Latest(before)}, Side{Results: after}, 25, false)
			if len(objections) != 1 || objections[0].Kind != Fell {
				t.Errorf("the gate's objections are %+v, want a fall", objections)
			}
			if SeriesOf(&after[0]).History != SeriesOf(&before[0]).Key {
				t.Error("an alert would not find the published result")
			}
			if histories := Histories(slices.Concat(before, after)); len(histories) != 1 {
				t.Errorf("got %d histories, want 1", len(histories))
			}
		})
	}
}

func TestSiblingsWhoseRecipesAllMoveKeepTheirPartners(t *testing.T) {
	before := []job.Result{measured(1, 1, 1, gang("old/a.yaml")), measured(1, 2, 2, gang("old/b.yaml"))}
	after := []job.Result{
		measured(2, 1, 3, gang("new/c.yaml")), measured(2, 2, 2, gang("new/b.yaml")),
		measured(2, 3, 1, gang("new/a.yaml")),
	}
	c := Compare(before, after, 5)
	if len(c.Points) != 2 || c.Points[0].Before != 102 || c.Points[1].Before != 101 || c.OnlyAfter != 1 {
		t.Errorf("got %+v", c)
	}
}

func TestThePublishedBaseline(t *testing.T) {
	repeat := func(n int) edit { return func(r *job.Result) { r.Repeat = n } }
	for name, test := range map[string]struct {
		published []job.Result
		later     job.Result
	}{
		"is the latest": {
			[]job.Result{measured(1, 1, 700), measured(2, 1, 1000)}, measured(9, 1, 500),
		},
		"is the latest, even if an edit is undone": {
			[]job.Result{measured(1, 1, 500, dram(1)), measured(2, 1, 1000, dram(2))}, measured(9, 1, 500, dram(1)),
		},
		"is the median of repeats": {
			[]job.Result{
				measured(1, 1, 990, repeat(1)), measured(1, 2, 1000, repeat(2)), measured(1, 3, 5000, repeat(3)),
			},
			measured(9, 1, 500),
		},
		"is not flagged": {
			[]job.Result{measured(1, 1, 1000), measured(2, 1, 500, flagged)}, measured(9, 1, 500),
		},
		"leaves out a flagged repeat": {
			[]job.Result{measured(1, 1, 9000, flagged), measured(1, 2, 1000)}, measured(9, 1, 500),
		},
		"is no experiment": {
			[]job.Result{measured(1, 1, 1000), measured(2, 1, 500, withImage("slow"))}, measured(9, 1, 500),
		},
		"of an experiment is the config's own run": {
			[]job.Result{measured(1, 1, 1000), measured(2, 1, 500, withImage("slow"))},
			measured(9, 1, 500, withImage("slow")),
		},
		"of a full run is no shortened one": {
			[]job.Result{measured(1, 1, 1000), measured(2, 1, 500, func(r *job.Result) { r.Shortened = true })},
			measured(9, 1, 500),
		},
	} {
		c := Compare(Latest(test.published), []job.Result{test.later}, 5)
		if len(c.Points) != 1 || *c.Points[0].Throughput != -50 {
			t.Errorf("the baseline %s, but the comparison is %+v", name, c)
		}
	}
}

// A field that is added to a point must be given its place in identity and in labels, or be listed here.
func TestEveryFieldOfAPointIsAccountedFor(t *testing.T) {
	ignored := []string{"Conc", "Rate", "MaxConc", "RunEval", "Disagg", "LaunchedGPUs", "Wide", "Prefill", "Decode"}
	fixedLengths := func(r *job.Result) { r.Point.Scenario, r.Point.Rate = job.FixedSeqLen, 2 }
	for _, part := range []struct {
		start edit
		of    func(*job.Result) reflect.Value
	}{
		{fixedLengths, func(r *job.Result) reflect.Value { return reflect.ValueOf(&r.Point).Elem() }},
		{gang("a.yaml"), func(r *job.Result) reflect.Value { return reflect.ValueOf(r.Point.Decode).Elem() }},
	} {
		plain := measured(1, 1, 1, part.start)
		for _, field := range reflect.VisibleFields(part.of(&plain).Type()) {
			plain, other := plain, measured(1, 2, 1, part.start)
			if field.Name == "EvalFramework" || field.Name == "EvalSuite" { // they do not change a load
				plain.Point.EvalOnly, other.Point.EvalOnly = true, true
			}
			switch value := part.of(&other).FieldByIndex(field.Index); {
			case slices.Contains(ignored, field.Name):
				continue
			case value.Kind() == reflect.String:
				value.SetString("other")
			case value.Kind() == reflect.Int:
				value.SetInt(3)
			case value.Kind() == reflect.Float64:
				value.SetFloat(3)
			case value.Kind() == reflect.Bool:
				value.SetBool(true)
			case value.Kind() == reflect.Slice:
				value.Set(reflect.ValueOf([]string{"A=1"}))
			default:
				value.Set(reflect.ValueOf(&job.Component{Name: "other"}))
			}
			if ArmOfResult(&plain) == ArmOfResult(&other) {
				t.Errorf("%s does not tell two arms apart", field.Name)
			}
			for _, shown := range []Shown{{}, {Config: true}} {
				labels := NewLabels([]job.Result{plain, other}, nil, shown)
				if labels.OfResult(plain) == labels.OfResult(other) {
					t.Errorf("with %+v, arms that differ in %s are both named %q", shown, field.Name,
						labels.OfResult(plain))
				}
			}
		}
	}
}
