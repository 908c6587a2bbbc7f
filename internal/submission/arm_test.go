package submission_test

import (
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// Verdicts, comparisons and reuse find earlier jobs by their arms, so every release must hash a
// point as the first one did. A field that is added to job.Point or request.Tweaks must be omitted when empty.
func TestArmsAreThoseOfTheFirstRelease(t *testing.T) {
	const offloading = "{tp: 8, ep: 8, dp-attn: true, spec-decoding: mtp, kv-offloading: dram," +
		" kv-offload-backend: {name: simple, version: '1'}, conc-list: [8]}"
	tweaks := request.Tweaks{
		Env: map[string]string{"A": "<1>"}, Flags: map[string]string{"--b": "2"}, Warmup: new(0), EvalLimit: 5,
	}
	withDriver := func(driver job.Driver) request.Options {
		return request.Options{Tweaks: request.Tweaks{Driver: driver}}
	}
	for _, tc := range []struct {
		name, scenarios string
		options         request.Options
		want            string
	}{
		{"agentic", agentic(plain("1")), request.Options{}, "48bd9172027d"},
		{"another concurrency", agentic(plain("2")), request.Options{}, "48bd9172027d"},
		{"patched", agentic(plain("64")), request.Options{}, "9b5b90daf1d8"},
		{"offloading", agentic(offloading), request.Options{}, "30e963dee90c"},
		{"fixed lengths", fixed("{tp: 2, conc-list: [4]}"), request.Options{}, "600060217a36"},
		{"fast", agentic(plain("1")), request.Options{Fast: true}, "c558fa2f990c"},
		{"image", agentic(plain("1")), request.Options{Image: "vllm:v2", Duration: 60}, "02d7328c6c1f"},
		{"tweaks", agentic(plain("1")), request.Options{Tweaks: tweaks}, "facc18bdf715"},
		{"native driver", agentic(plain("1")), withDriver(job.DriverNative), "48bd9172027d"},
		{"aiperf", agentic(plain("1")), withDriver(job.DriverAIPerf), "c0c242a47e39"},
		{"named recipe", agentic(plain("1")), request.Options{Recipe: "other"}, "fdd0c6bf8608"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			req := draft(config("c", tc.scenarios), tc.options)
			if tc.options.EvalLimit > 0 { // some job must have an eval to limit
				evaluated := strings.NewReplacer("prefix: m", "prefix: e", "isl: 1024", "isl: 8192")
				req.Masters[0].Content += evaluated.Replace(config("e", fixed("{tp: 2, conc-list: [32]}")))
				const recipe = "match: {model-prefix: e, framework: vllm}\nengine: vllm\n" +
					"eval: {name: e, format: lm-eval, minimum: 0.5, run: [[evaluate]]}\n"
				req.Recipes = []yamlfile.File{{Name: "e.yaml", Content: recipe}}
				req.Selection.NoEvals = false
			}
			prepared := prepare(t, req)
			if got := prepared.Jobs[0].Arm; got != tc.want {
				t.Errorf("the arm is %s, want %s", got, tc.want)
			}
		})
	}
}
