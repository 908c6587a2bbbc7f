package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

var (
	// evalOutput matches the reports, samples and predictions worth keeping.
	evalOutput = regexp.MustCompile(`^(results.*\.json|sample.*\.jsonl|.*preds\.json|.*\.report\.json)$`)
	unsafeName = regexp.MustCompile(`[^\w.-]`)
)

func (r *run) evaluate(ctx context.Context) error {
	e := r.plan.Eval
	if err := r.step(ctx, e.Step); err != nil {
		return fmt.Errorf("%s: %w", e.Name, err)
	}
	dir, err := r.expand(ctx, cmp.Or(e.Dir, plan.Workspace))
	if err != nil {
		return err
	}
	score := &job.EvalScore{Name: e.Name, Score: -1, Minimum: e.Minimum}
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && e.Dir == "" && path != dir:
			return fs.SkipDir // a script leaves its reports at the top of the checkout
		case !entry.Type().IsRegular() || !evalOutput.MatchString(entry.Name()):
			return nil
		}
		for _, s := range scoresIn(path, e.Format) {
			if score.Score < 0 || s < score.Score {
				score.Score = s
			}
		}
		return r.keep(path)
	})
	switch {
	case err != nil:
		return err
	case score.Score < 0:
		return fmt.Errorf("%s left no report with a score", e.Name)
	case score.Score < score.Minimum:
		return fmt.Errorf("%s scored %.3f, below the minimum of %.2f", e.Name, score.Score, score.Minimum)
	}
	if r.measurement.Summary.Eval = score; r.measurement.Metrics == nil {
		r.measurement.Metrics, err = json.Marshal(score)
	}
	return err
}

// scoresIn returns the scores in a file, or none if it is not a report.
func scoresIn(path string, format plan.EvalFormat) (scores []float64) {
	if filepath.Ext(path) != ".json" {
		return nil
	}
	report, _ := rundir.ReadJSON[struct {
		Results   map[string]map[string]json.RawMessage `json:"results"`
		Resolved  float64                               `json:"resolved_instances"`
		Submitted float64                               `json:"submitted_instances"`
	}](path)
	if format == plan.SWEBench && report.Submitted > 0 {
		return []float64{report.Resolved / report.Submitted}
	}
	for _, task := range report.Results {
		for metric, text := range task {
			var score float64
			if strings.HasPrefix(metric, "exact_match,") && json.Unmarshal(text, &score) == nil {
				scores = append(scores, score)
			}
		}
	}
	return scores
}

// keep copies a file to where it will be shipped from.
func (r *run) keep(path string) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.Create(r.dir.Path(rundir.OutputDir, unsafeName.ReplaceAllString(filepath.Base(path), "_")))
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
