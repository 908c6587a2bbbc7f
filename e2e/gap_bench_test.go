package e2e

import (
	"slices"
	"testing"

	"gpusweep/internal/job"
)

// serverForEachConc is a recipe that no two points can share a server of.
const serverForEachConc = `engine: vllm
flags: {--max-model-len: 20480, --max-num-seqs: $(2 * conc)}
load: {corpus: generated, max-context: 18432}
`

// BenchmarkGap measures how long a node goes from the end of one job to the
// start of the next one's server. The target is 1 s, with a search deciding in between too.
func BenchmarkGap(b *testing.B) {
	for _, kind := range []struct {
		name  string
		concs string
		flags []string
	}{
		{"plain", "1, 2, 4, 8, 16", nil},
		{"search", "1", []string{"--slo", "p90 ttft < 600s", "--max-conc", "16"}},
	} {
		b.Run(kind.name, func(b *testing.B) {
			c := startCluster(b)
			c.addHost("a", "b300")
			submit := c.withRecipe(c.sweep(2, "{tp: 8, kv-offloading: none, conc-list: ["+kind.concs+"]}"), serverForEachConc)
			c.run(slices.Concat(submit, kind.flags, []string{"--watch"})...).wants(0)

			attempts := job.AttemptsOf(decode[[]job.Job](c.run("jobs", "s1", "--json")))
			slices.SortFunc(attempts, func(x, y job.Attempt) int { return x.CreatedAt.Compare(y.CreatedAt) })
			var gaps []float64
			for i, next := range attempts[1:] {
				server := slices.IndexFunc(next.Stages, func(s job.StageStart) bool { return s.Stage == job.StageServer })
				gaps = append(gaps, next.Stages[server].At.Sub(*attempts[i].EndedAt).Seconds())
			}
			slices.Sort(gaps)
			median := gaps[len(gaps)/2]
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median, "median-s")
			b.ReportMetric(gaps[len(gaps)-1], "longest-s")
			if median > 1 {
				b.Errorf("the median gap is %.2f s, and the target 1 s", median)
			}
		})
	}
}
