package submission_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"gpusweep/configs"
	"gpusweep/internal/recipes"
	"gpusweep/internal/request"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
)

// BenchmarkPrepare checks 10,000 points with a built-in recipe. With -cpu 1, its time is the CPU time.
func BenchmarkPrepare(b *testing.B) {
	builtIn, err := recipes.ReadDir(configs.Recipes())
	testrig.Check(b, err)
	var concs []string
	for conc := 1; conc <= 100; conc++ {
		concs = append(concs, strconv.Itoa(conc))
	}
	scenarios := agentic("{tp: 8, spec-decoding: mtp, kv-offloading: none, conc-list: [" + strings.Join(concs, ",") + "]}")
	var master strings.Builder
	for i := range 100 {
		kimi := strings.NewReplacer("model-prefix: m", "model-prefix: kimik2.5", "vllm:v1", fmt.Sprint("vllm:v", i))
		master.WriteString(kimi.Replace(config(fmt.Sprint("c", i), scenarios)))
	}
	req := draft(master.String(), request.Options{})

	b.ReportAllocs()
	for b.Loop() {
		prepared, err := submission.Prepare(req, builtIn)
		testrig.Check(b, err)
		if len(prepared.Jobs) != 10_000 {
			b.Fatalf("%d jobs, want 10,000", len(prepared.Jobs))
		}
	}
}
