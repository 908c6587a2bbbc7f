package analysis

import (
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/job"
)

func openLoop(ttft, goodput float64) edit {
	return func(r *job.Result) {
		r.Point.Conc, r.Point.Rate, r.Point.Goodput = 0, 2.5, "ttft < 2s"
		r.Summary.TTFT, r.Summary.Goodput = ttft, &goodput
	}
}

func behindItsRate(otherWarnings ...string) edit {
	return func(r *job.Result) {
		openLoop(9, 0)(r)
		r.Warnings = append([]string{job.RateNotReached + ": by far"}, otherWarnings...)
	}
}

func endpoint(gpus int) edit {
	return func(r *job.Result) {
		r.Recipe, r.Point.Endpoint, r.Point.TP, r.Point.PP, r.Point.PCP = "endpoint", "http://llm/v1", gpus, 1, 1
	}
}

func TestWhetherAPointGotWorse(t *testing.T) {
	plain := func(*job.Result) {}
	simulated := func(r *job.Result) { r.Simulated = true }
	shortened := func(r *job.Result) { r.Shortened = true }
	slower := func(throughput float64) edit { return func(r *job.Result) { r.Summary.ThroughputPerGPU = throughput } }
	for name, test := range map[string]struct {
		before, after edit
		want          job.Outcome
		reason        string
	}{
		"unchanged":                    {plain, plain, job.No, ""},
		"halved":                       {plain, slower(500), job.Yes, "it has throughput -50.0% against j101"},
		"near the threshold":           {plain, slower(955), job.CannotTell, "on both sides with --repeat 3"},
		"within a noisy fleet's reach": {plain, slower(900), job.CannotTell, "throughput -10.0% against j101; run"},

		"flagged":                  {plain, flagged, job.CannotTell, "it is flagged: doubt"},
		"a flagged baseline":       {flagged, plain, job.CannotTell, "j101 is flagged: doubt"},
		"an experimental baseline": {withImage("v2"), plain, job.CannotTell, "j101 is marked experimental"},
		"a shortened baseline":     {shortened, plain, job.CannotTell, "j101 is marked shortened"},
		"a simulated baseline":     {simulated, plain, job.CannotTell, "j101 is marked simulated"},
		"a simulated run":          {plain, simulated, job.CannotTell, "j201 is simulated"},
		"an experiment":            {plain, withImage("v2"), job.No, ""},
		"a shortened run":          {plain, shortened, job.No, ""},

		"a longer queue":              {openLoop(0.2, 2), openLoop(0.4, 2), job.Yes, "TTFT +100.0%"},
		"a TTFT 2 ms longer":          {openLoop(0.01, 2), openLoop(0.012, 2), job.No, ""},
		"no goodput left":             {openLoop(0.2, 2), openLoop(0.2, 0), job.Yes, "goodput -100.0%"},
		"no goodput to lose":          {openLoop(9, 0), openLoop(9, 0), job.No, ""},
		"a closed loop's TTFT":        {func(r *job.Result) { r.Summary.TTFT = 1 }, at(50), job.No, ""},
		"a rate no longer held":       {openLoop(0.2, 2), behindItsRate(), job.Yes, "it no longer reaches its rate, and has"},
		"a rate never held":           {behindItsRate(), behindItsRate(), job.CannotTell, "it is flagged"},
		"a rate missed by the client": {openLoop(0.2, 2), behindItsRate("late"), job.CannotTell, "it is flagged"},
		"looser limits": {
			openLoop(0.2, 2), func(r *job.Result) { openLoop(0.2, 2)(r); r.Point.Goodput = "ttft < 9s" },
			job.CannotTell, "goodput is zero, absent or of another kind",
		},
	} {
		before, after := []job.Result{measured(1, 1, 1000, test.before)}, []job.Result{measured(2, 1, 1000, test.after)}
		got := Compare(before, after, 5).Points[0]
		if got.Regressed != test.want || !strings.Contains(got.Reason, test.reason) {
			t.Errorf("%s: got %s because %q, want %s because %q",
				name, got.Regressed, got.Reason, test.want, test.reason)
		}
		objections := Gate(Side{Results: before}, Side{Results: after}, 5, true)
		if (len(objections) == 0) != (test.want == job.No) {
			t.Errorf("%s: the gate's objections are %+v", name, objections)
		}
	}
}

func repeats(sweep int, throughputs ...float64) (runs []job.Result) {
	for i, throughput := range throughputs {
		runs = append(runs, measured(sweep, i+1, throughput))
	}
	return runs
}

func TestNoiseNeedsEvidenceThatTheChangeIsSmall(t *testing.T) {
	for want, after := range map[string][]float64{
		"-50.0% (real)": {34, 25, 17}, "-10.0% (cannot tell)": {55, 45, 38}, "+0.2% (noise)": {49.8, 50.1, 50.2},
		"-3.0% (real)": {48.5, 48.4, 48.6},
	} {
		change := Compare(repeats(1, 50, 50.1, 49.9), repeats(2, after...), 5).Points[0]
		if got := Throughput.Change(change); got != want || change.Noise.Throughput != strings.Contains(want, "noise") {
			t.Errorf("%v against a steady 50 is %q, with %+v, want %q", after, got, change.Noise, want)
		}
	}
}

func TestOtherEnginesModelsAndGPUsAreSetSideBySide(t *testing.T) {
	vllm := func(r *job.Result) { r.Point.Framework = "vllm" }
	for want, change := range map[string]edit{
		"vllm tp8 | sglang tp8 | +20.0%":       func(r *job.Result) { r.Point.Framework = "sglang" },
		"m tp8 | big tp8 | +20.0%":             func(r *job.Result) { r.Point.ModelPrefix = "big" },
		"b300 tp8 | h200 tp8 | +20.0%":         func(r *job.Result) { r.Point.Runner = "h200" },
		"b300 tp8 | c 8-GPU endpoint | +20.0%": endpoint(8),
		"b300 tp8 | c endpoint | ":             endpoint(0),
	} {
		otherLoad := measured(1, 2, 1, vllm, openLoop(1, 1))
		before := []job.Result{otherLoad, measured(1, 1, 1000, vllm)}
		after := []job.Result{measured(2, 1, 1200, vllm, change)}
		c := Compare(before, after, 5)
		if len(c.Points) != 0 || len(c.SideBySide) != 1 || c.OnlyBefore != 1 || c.SideBySide[0].Regressed != "" {
			t.Fatalf("for %s, got %+v", want, c)
		}
		row := c.SideBySide[0]
		if got := row.ArmBefore + " | " + row.Arm + " | " + Throughput.Change(row); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if len(Gate(Side{Results: before[1:]}, Side{Results: after}, 5, true)) == 0 {
			t.Errorf("for %s, the gate took one for the other", want)
		}
	}
}

func TestAWorkloadIsKnownByItsContent(t *testing.T) {
	file := func(name, hash string) edit {
		return func(r *job.Result) { r.Point.Workload, r.Point.WorkloadHash = name, hash }
	}
	key := func(edits ...edit) string { return SeriesOf(new(measured(1, 1, 1, edits...))).Key }
	if key(file("a.jsonl", "1")) != key(file("b.jsonl", "1")) {
		t.Error("a renamed file has another series")
	}
	keys := []string{
		key(), key(file("a.jsonl", "1")), key(file("a.jsonl", "2")), key(file("/a.jsonl", "")), key(endpoint(8)),
		key(func(r *job.Result) { r.Point.Rate = 4 }), key(func(r *job.Result) { r.Point.Rate = 4.5 }),
		key(func(r *job.Result) { r.Point.Rate, r.Point.Arrival = 4, job.Bursty }),
		key(func(r *job.Result) { r.Point.Speed = 4 }),
	}
	if len(slices.Compact(slices.Sorted(slices.Values(keys)))) != len(keys) {
		t.Errorf("different loads share a series: %v", keys)
	}
}

func TestBaselineKeysCoverRenamedConfigsAndGrids(t *testing.T) {
	published := SeriesOf(new(measured(1, 1, 1)))
	otherPoint := SeriesOf(new(measured(1, 2, 1, openLoop(1, 1))))
	later := measured(2, 1, 1, withImage("v2"), func(r *job.Result) {
		r.Config, r.Variant = "renamed", job.Variant{{Name: "x", Value: "1"}}
	})
	keys := BaselineKeys([]job.Result{later}, []job.Series{published, otherPoint})
	if !slices.Contains(keys, published.Key) || slices.Contains(keys, otherPoint.Key) {
		t.Errorf("the keys are %v, want %s and not %s", keys, published.Key, otherPoint.Key)
	}
}

func TestAServerIsKnownByItsName(t *testing.T) {
	server := func(name, seqs string) edit {
		return func(r *job.Result) {
			r.Config, r.Recipe, r.Arm, r.Flags = name, "command", seqs, map[string]string{"--max-num-seqs": seqs}
		}
	}
	before, edited := measured(1, 1, 1000, server("a", "8")), measured(2, 1, 500, server("a", "4"))
	if c := Compare([]job.Result{before}, []job.Result{edited}, 5); len(c.Points) != 1 {
		t.Errorf("another command makes another point: %+v", c)
	}
	changes := Histories([]job.Result{before, edited})[0].Last().Changes
	if !slices.Equal(changes, []string{"flag max-num-seqs 8 → 4"}) {
		t.Errorf("the changes are %q", changes)
	}
	c := Compare([]job.Result{before}, []job.Result{measured(2, 1, 500, server("b", "8"))}, 5)
	if len(c.SideBySide) != 1 || c.SideBySide[0].ArmBefore != "a tp8" || c.SideBySide[0].Arm != "b tp8" {
		t.Errorf("two servers are not side by side under their names: %+v", c)
	}
}
