package analysis

import (
	"strings"
	"testing"

	"gpusweep/internal/job"
)

func TestWhatSetsSeriesAndHistoriesApart(t *testing.T) {
	for name, test := range map[string]struct {
		change                  edit
		sameSeries, sameHistory bool
	}{
		"a warning":       {func(r *job.Result) { r.Warnings = []string{"doubt"} }, true, true},
		"a shared server": {func(r *job.Result) { r.SharedServer = &job.Load{Number: 3} }, true, true},
		"the image":       {func(r *job.Result) { r.Point.Image = "vllm:2" }, true, true},
		"an experiment":   {withImage("vllm:2"), false, true},
		"the concurrency": {func(r *job.Result) { r.Point.Conc = 8 }, false, false},
		"the config":      {func(r *job.Result) { r.Config = "d" }, false, false},
		"a grid's cell":   {func(r *job.Result) { r.Variant = job.Variant{{Name: "x", Value: "1"}} }, false, false},
		"a shorter run":   {func(r *job.Result) { r.Shortened = true }, false, false},
		"a simulated run": {func(r *job.Result) { r.Simulated = true }, false, false},
		"no image":        {func(r *job.Result) { r.Sandbox = job.SandboxProcess }, false, false},
	} {
		before, after := SeriesOf(new(measured(1, 1, 1))), SeriesOf(new(measured(2, 1, 1, test.change)))
		if (before.Key == after.Key) != test.sameSeries || (before.History == after.History) != test.sameHistory {
			t.Errorf("%s: got %+v and %+v", name, before, after)
		}
	}
}

func TestStoredKeysStayTheSame(t *testing.T) {
	got := SeriesOf(new(measured(1, 1, 1))).Key + " " + SeriesOf(new(measured(1, 1, 1, gang("a.yaml")))).Key
	if want := "f382a9bddab4e54210eb1ff1564b002f 0fc8d19c388c2c8970f522981273b7cc"; got != want {
		t.Errorf("the keys are %s, want %s; a change to them needs a migration that files results again", got, want)
	}
}

func TestHistoryNamesEveryChange(t *testing.T) {
	plain := func(*job.Result) {}
	flag := func(r *job.Result) { r.Arm, r.Flags = "flag", map[string]string{"--enforce_eager": "true"} }
	ran := func(image string, commands ...string) edit {
		return func(r *job.Result) { r.Point.Image, r.Arm, r.Environment.Commands = image, image, commands }
	}
	env := func(values map[string]string) edit { return func(r *job.Result) { r.Env = values } }
	for _, test := range []struct {
		before, after edit
		want          string
	}{
		{plain, plain, ""},
		{plain, withImage("vllm:2"), "image org/vllm:1 → vllm:2"},
		{withImage("vllm:2"), flag, "image vllm:2 → org/vllm:1; flag enforce-eager unset → true"},
		{
			ran("v1", "pip install x --pre", "A=secret vllm serve /a/M --port 1 --max-num-seqs 8 --out /run/1"),
			ran("v2", "A=other vllm serve /b/M --port 2 --max-num-seqs=16 --enforce-eager --out /run/2"),
			"image v1 → v2; flag enforce-eager unset → true; flag max-num-seqs 8 → 16; variable A changed",
		},
		{
			env(map[string]string{"A": "secret", "B": "1"}), env(map[string]string{"A": "other", "C": ""}),
			"variable A changed; variable B unset; variable C set",
		},
		{
			ran("v1", "launch --env TOKEN=secret -dcp 2"), ran("v2", "launch --env TOKEN=other -dcp 4"),
			"image v1 → v2; flag dcp 2 → 4; variable TOKEN changed",
		},
		{dram(100), dram(200), "DRAM 100 GB → 200 GB"},
		{gang("old/a.yaml", "MTP=1"), gang("a.yaml", "MTP=3"), "setting MTP changed; recipe old/a.yaml → a.yaml"},
		{gang("a"), func(r *job.Result) { gang("a")(r); r.Point.MaxConc = 8 }, "sized for conc 4 → 8"},
		{plain, func(r *job.Result) { r.Arm, r.SharedServer = "other", &job.Load{} }, "server fresh → shared"},
		{plain, func(r *job.Result) { r.Arm = "other" }, "recipe or config edited"},
		{
			plain, func(r *job.Result) { r.Environment.ImageDigest = "sha256:bbbbbbbbbbbbbbbb" },
			"image digest aaaaaaaaaaaa → bbbbbbbbbbbb",
		},
		{plain, func(r *job.Result) { r.Environment.ImageDigest = "" }, ""},
	} {
		history := Histories([]job.Result{measured(2, 1, 1, test.after), measured(1, 1, 1, test.before)})[0]
		if got := strings.Join(history[1].Changes, "; "); got != test.want {
			t.Errorf("the changes are %q, want %q", got, test.want)
		}
	}
}

func TestARepeatedPointIsOneStepAtItsMedian(t *testing.T) {
	history := Histories([]job.Result{
		measured(1, 1, 1000), measured(1, 2, 990), measured(1, 3, 5000),
		measured(2, 1, 900), measured(2, 2, 910), measured(2, 3, 100),
	})[0]
	if len(history) != 2 || len(history[1].Runs) != 3 || *history[1].Throughput != -10 {
		t.Errorf("got %+v, want two steps and a fall of 10%%", history)
	}
}

func TestAReusedMeasurementIsOneStep(t *testing.T) {
	first := measured(1, 1, 1000)
	reused := measured(3, 1, 1000)
	reused.CreatedAt, reused.Published, reused.ReusedFrom = first.CreatedAt, true, &job.Origin{Result: first.ID}
	history := Histories([]job.Result{first, measured(2, 1, 900), reused})[0]
	if len(history) != 2 || !history[0].Published || *history[1].Throughput != -10 {
		t.Errorf("got %+v, want a published step and a fall of 10%%", history)
	}
}

func TestCostOfAMillionTokens(t *testing.T) {
	r := measured(1, 1, 1000) // 3.6 million tokens in a GPU-hour
	for want, prices := range map[string]Prices{
		"2.00": {"b300": 7.2, "": 1}, "0.500": {"": 1.8}, "": {"h200": 1}, "200": {"": 720},
	} {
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
