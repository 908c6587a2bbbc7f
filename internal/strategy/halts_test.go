package strategy_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/strategy"
)

func TestHalts(t *testing.T) {
	halted := job.Job{State: job.Cancelled, HaltedBy: 1, Family: "f"}
	for name, tc := range map[string]struct {
		jobs []job.Job
		want strategy.Step
	}{
		"a canary that passes admits the rest": {
			jobs: []job.Job{{Canary: true, State: job.Succeeded}, {State: job.Queued, Waits: true}},
			want: strategy.Step{Admit: []job.ID{2}},
		},
		"a failure is acted on once": {
			jobs: []job.Job{{Canary: true, State: job.Failed, Seen: job.Failed}, {State: job.Queued}, halted},
		},
		"a failure cancels only its family": {
			jobs: []job.Job{{State: job.Failed, Family: "f"}, {State: job.Running, Family: "f"}, {State: job.Queued, Family: "g"}},
			want: strategy.Step{Cancel: []strategy.Halt{{Job: 2, Cause: 1, Reason: "fail-fast: j1 failed"}}},
		},
		"a late result of the canary revives the rest at once": {
			jobs: []job.Job{{Canary: true, State: job.Succeeded, Seen: job.Failed}, halted},
			want: strategy.Step{Revive: []strategy.Revival{{Job: 2}}},
		},
		"an acquittal revives nothing while another of the family has failed": {
			jobs: []job.Job{{State: job.Queued, Seen: job.Failed, Family: "f"}, halted, {State: job.Failed, Seen: job.Failed, Family: "f"}},
		},
	} {
		for i := range tc.jobs {
			tc.jobs[i].ID = job.ID(i + 1)
		}
		got := strategy.Next(request.Spec{}, tc.jobs, nil)
		got.Done = false
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
