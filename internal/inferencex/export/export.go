// Package export writes results as the artifacts that InferenceX's dashboard reads.
package export

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"gpusweep/internal/job"
)

// Unofficial says why a result must not pass for one of InferenceX's own, or returns nil.
func Unofficial(r *job.Result) []string {
	var reasons []string
	for _, mark := range r.Marks() {
		reasons = append(reasons, string(mark))
	}
	if r.Point.Scenario == job.Agentic && r.Driver == job.DriverNative {
		reasons = append(reasons, "not replayed by AIPerf")
	} else if r.Point.SrtRecipe != "" && r.Driver == job.DriverNative {
		reasons = append(reasons, "not measured by the recipe's own client")
	}
	return reasons
}

var unsafeInName = regexp.MustCompile(`[^\w.-]+`)

// WriteInferenceX lays a result out under dir as the artifact that InferenceX's
// dashboard reads, and returns its path. Its name carries the result's marks.
func WriteInferenceX(dir string, r *job.Result) (string, error) {
	name := fmt.Sprintf("%.100s %.60s conc%d %s %s",
		r.Config, r.Point.Shape(), r.Point.Conc, r.Job, r.Marks().Join(" "))
	name = unsafeInName.ReplaceAllString(strings.TrimSpace(name), "_")
	path := filepath.Join(dir, "bmk_"+name, "agg_"+name+".json")
	if r.Point.Scenario == job.Agentic {
		path = filepath.Join(dir, "bmk_agentic_"+name, name+".json")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, r.Metrics, 0o644)
}
