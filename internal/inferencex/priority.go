package inferencex

import (
	"math"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

type priorityPolicy struct {
	yamlfile.Source
	Version     int     `yaml:"version,required"`
	Base        float64 `yaml:"base-score,required"`
	Adjustments struct {
		Event        yamlfile.Map[float64] `yaml:"event"`
		MultiNode    float64               `yaml:"multi-node"`
		Agentic      float64               `yaml:"agentic"`
		EvalOnly     float64               `yaml:"eval-only"`
		Precision    yamlfile.Map[float64] `yaml:"precision"`
		SpecDecoding yamlfile.Map[float64] `yaml:"spec-decoding"`
		Framework    yamlfile.Map[float64] `yaml:"framework-prefix"`
		ModelPrefix  yamlfile.Map[float64] `yaml:"model-prefix"`
	} `yaml:"adjustments"`
	Labels struct {
		// The label asks InferenceX's own scheduler for a bypass, and changes no score.
		SkipQueue struct {
			Name string `yaml:"name"`
		} `yaml:"skip-queue"`
		Checklist struct {
			Names      []string `yaml:"names"`
			Adjustment float64  `yaml:"adjustment"`
		} `yaml:"checklist-complete"`
		Patchwork struct {
			Names    []string `yaml:"names"`
			Score    float64  `yaml:"score"`
			WaivedBy []string `yaml:"waived-by"`
		} `yaml:"patchwork"`
	} `yaml:"labels"`
}

// Rank gives each row its priority.
func Rank(r request.Ranking, rows []Row) error {
	policy, problems := yamlfile.Decode[priorityPolicy](r.Policy)
	if problems == nil && policy.Version != 1 {
		problems.Addf(policy.At("version"), "only version 1 can be read")
	}
	if err := problems.Err(); err != nil {
		return err
	}
	for i := range rows {
		rows[i].Priority = new(toThousandths(score(r, &policy, &rows[i])))
	}
	return nil
}

// toThousandths rounds a half up. The nudge makes up for thousandths being inexact in binary.
func toThousandths(score float64) float64 {
	const nudge = 1e-6
	return math.Floor(score*1000+0.5+nudge) / 1000
}

func score(r request.Ranking, p *priorityPolicy, row *Row) float64 {
	labelled := func(names []string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(r.Labels, name) })
	}
	if patchwork := p.Labels.Patchwork; labelled(patchwork.Names) && !labelled(patchwork.WaivedBy) {
		return patchwork.Score
	}
	total := p.Base
	a := &p.Adjustments
	add := func(adjustment float64, applies bool) {
		if applies {
			total += adjustment
		}
	}
	add(a.Event.Get(r.Event))
	add(a.MultiNode, row.Multinode())
	add(a.Agentic, row.Scenario == job.Agentic)
	add(a.EvalOnly, row.EvalOnly)
	add(a.Precision.Get(row.Precision))
	add(a.SpecDecoding.Get(row.SpecDecoding))
	add(a.ModelPrefix.Get(row.ModelPrefix))
	add(p.Labels.Checklist.Adjustment, labelled(p.Labels.Checklist.Names))
	for _, prefix := range a.Framework {
		if strings.HasPrefix(row.Framework+"-", prefix.Key+"-") {
			return total + prefix.Value
		}
	}
	return total
}
