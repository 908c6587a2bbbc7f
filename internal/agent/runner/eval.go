package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// evalOutput matches the reports, samples and predictions worth keeping.
var evalOutput = regexp.MustCompile(`^(results.*\.json|sample.*\.jsonl|.*preds\.json|.*\.report\.json)$`)

// evaluate is the stage that measures accuracy.
func (r *run) evaluate(ctx context.Context) error {
	eval := r.plan.Eval
	if err := r.step(ctx, eval.Step); err != nil {
		return fmt.Errorf("%s: %w", eval.Name, err)
	}
	outputs, err := r.evalOutputs(ctx)
	if err != nil {
		return fmt.Errorf("looking for the reports of %s: %w", eval.Name, err)
	}
	var scores []float64
	for _, path := range outputs {
		if err := r.keep(path); err != nil {
			return fmt.Errorf("keeping a report of %s: %w", eval.Name, err)
		}
		scores = append(scores, scoresIn(path, eval.Format)...)
	}
	score, err := judge(eval, scores)
	if err != nil {
		return err
	}
	r.measurement.Summary.Eval = score
	if r.measurement.Metrics == nil { // the job is only its eval
		r.measurement.Metrics, err = json.Marshal(score)
	}
	return err
}

// evalOutputs lists the files that the eval left.
func (r *run) evalOutputs(ctx context.Context) ([]string, error) {
	dir, err := r.expand(ctx, cmp.Or(r.plan.Eval.Dir, plan.Workspace))
	if err != nil {
		return nil, err
	}
	topOnly := r.plan.Eval.Dir == "" // a script leaves its reports at the top of the checkout
	var paths []string
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && topOnly && path != dir:
			return fs.SkipDir
		case entry.Type().IsRegular() && evalOutput.MatchString(entry.Name()):
			paths = append(paths, path)
		}
		return nil
	})
	return paths, err
}

// judge holds the lowest of an eval's scores against its minimum.
func judge(eval *plan.Eval, scores []float64) (*job.EvalScore, error) {
	if len(scores) == 0 {
		return nil, fmt.Errorf("%s left no report with a score", eval.Name)
	}
	lowest := slices.Min(scores)
	if lowest < eval.Minimum {
		return nil, fmt.Errorf("%s scored %.3f, below the minimum of %.2f", eval.Name, lowest, eval.Minimum)
	}
	return &job.EvalScore{Name: eval.Name, Score: lowest, Minimum: eval.Minimum}, nil
}

// An evalReport has the fields of both formats of report.
type evalReport struct {
	// Results has lm-eval's metrics, by task and then by name.
	Results map[string]map[string]json.RawMessage `json:"results"`
	// Resolved and Submitted count SWE-bench's instances.
	Resolved  float64 `json:"resolved_instances"`
	Submitted float64 `json:"submitted_instances"`
}

// scoresIn returns the scores in a file, or none if it is not a report.
func scoresIn(path string, format plan.EvalFormat) []float64 {
	if filepath.Ext(path) != ".json" {
		return nil
	}
	report, _ := rundir.ReadJSON[evalReport](path) // a field of another shape does not spoil the rest
	if format == plan.SWEBench && report.Submitted > 0 {
		return []float64{report.Resolved / report.Submitted}
	}
	var scores []float64
	for _, metrics := range report.Results {
		for name, text := range metrics {
			var score float64
			if strings.HasPrefix(name, "exact_match,") && json.Unmarshal(text, &score) == nil {
				scores = append(scores, score)
			}
		}
	}
	return scores
}
