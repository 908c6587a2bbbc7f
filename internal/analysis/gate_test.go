package analysis_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
)

// A trial is one point of a sweep in a test: its job's state, and its result if the job succeeded.
type trial struct {
	conc    int
	state   job.State
	summary job.Summary
}

func sweepOf(firstJob job.ID, trials []trial) (s analysis.Side) {
	for i, tr := range trials {
		id := firstJob + job.ID(i)
		point := job.Point{ModelPrefix: "m", TP: 8, Conc: tr.conc, EvalOnly: tr.summary.Eval != nil}
		s.Jobs = append(s.Jobs, job.Job{ID: id, Point: point, State: tr.state})
		if tr.state == job.Succeeded {
			s.Results = append(s.Results, job.Result{
				Job: id, Point: point, Measurement: job.Measurement{Summary: tr.summary},
			})
		}
	}
	return s
}

func TestGate(t *testing.T) {
	measured := func(conc int, throughput float64) trial {
		return trial{conc, job.Succeeded, job.Summary{ThroughputPerGPU: throughput, Interactivity: throughput / 10}}
	}
	scored := func(score float64) trial {
		return trial{1, job.Succeeded, job.Summary{Eval: &job.EvalScore{Name: "gsm8k", Score: score}}}
	}
	shortReplies := measured(1, 257)
	shortReplies.summary.Work = &job.WorkDone{Differs: true}
	type objection struct {
		Kind analysis.ObjectionKind
		Job  job.ID
	}
	for name, tc := range map[string]struct {
		before, after []trial
		partial       bool
		want          []objection
	}{
		"within the threshold": {before: []trial{measured(1, 100)}, after: []trial{measured(1, 98)}},
		"near the threshold": {
			before: []trial{measured(1, 100)}, after: []trial{measured(1, 96)},
			want: []objection{{analysis.Undecided, 11}},
		},
		"a new point":   {before: []trial{measured(1, 100)}, after: []trial{measured(1, 100), measured(2, 5)}},
		"an eval alone": {before: []trial{scored(0.9)}, after: []trial{scored(0.9)}},
		"a fall": {
			before: []trial{measured(1, 100)}, after: []trial{measured(1, 70)}, want: []objection{{analysis.Fell, 11}},
		},
		"two of three did not end well": {
			before: []trial{measured(1, 100), measured(2, 100), measured(4, 100)},
			after:  []trial{measured(1, 100), {conc: 2, state: job.Failed}, {conc: 4, state: job.Running}},
			want:   []objection{{analysis.NoResult, 12}, {analysis.NoResult, 13}},
		},
		"a point was dropped": {
			before: []trial{measured(1, 100), measured(2, 100)}, after: []trial{measured(1, 100)},
			want: []objection{{analysis.Missing, 2}},
		},
		"the baseline holds other configs too": {
			before: []trial{measured(1, 100), measured(2, 100)}, after: []trial{measured(1, 100)}, partial: true,
		},
		"the baseline failed": {
			before: []trial{measured(1, 100), {conc: 2, state: job.Failed}},
			after:  []trial{measured(1, 100), measured(2, 1)},
			want:   []objection{{analysis.NoBaseline, 2}},
		},
		"the baseline is zero": {
			before: []trial{measured(1, 0)}, after: []trial{measured(1, 100)},
			want: []objection{{analysis.NoBaseline, 1}},
		},
		"the baseline scored zero": {
			before: []trial{scored(0)}, after: []trial{scored(0)}, want: []objection{{analysis.NoBaseline, 1}},
		},
		"a gain from doing less": {
			before: []trial{measured(1, 100)}, after: []trial{shortReplies},
			want: []objection{{analysis.Incomparable, 11}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []objection
			for _, o := range analysis.Gate(sweepOf(1, tc.before), sweepOf(11, tc.after), 5, !tc.partial) {
				got = append(got, objection{o.Kind, o.Job})
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
