package strategy

import (
	"testing"

	"gpusweep/internal/job"
)

func TestSlowEndpointMakesNoNodeUnsound(t *testing.T) {
	for endpoint, wantAvoided := range map[string]int{"": 1, "http://llm.example": 0} {
		var trials runs
		for i := range 2 * slowRuns {
			point := job.Point{Endpoint: endpoint, Conc: 1 + i/2}
			result := &job.Result{Node: "a", Point: point}
			result.Summary.Interactivity = 100
			if i%2 == 1 {
				result.Node = "b"
				result.Summary.Interactivity = 50
			}
			trials = append(trials, trial{Job: &job.Job{ID: job.ID(i + 1), Point: point}, result: result})
		}
		if s := surveyNodes(trials); len(s.avoided) != wantAvoided {
			t.Errorf("with the endpoint %q, the survey is %+v", endpoint, s)
		}
	}
}
