package httpapi_test

import (
	"testing"

	"gpusweep/internal/access"
)

func TestQuestionsAboutResultsAreChecked(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	token := f.token("owner", access.Submitter)
	f.want(exchange{token, "POST /sweeps", threePoints(t), 201, ""})
	for request, status := range map[string]int{
		"GET /sweeps/s1/best":                     422,
		"GET /sweeps/s1/best?interactivity=NaN":   422,
		"GET /sweeps/s1/best?by=ttft":             422,
		"GET /sweeps/s1/best?by=goodput":          200,
		"GET /sweeps/s1/compare/s1?threshold=NaN": 422,
		"GET /sweeps/s1/compare/s1?threshold=-1":  422,
		"GET /sweeps/s1/compare/s1?threshold=0":   200,
		"GET /baselines":                          422,
		"GET /baselines?sweep=s9":                 404,
		"GET /baselines?job=j1":                   200,
	} {
		f.want(exchange{token, request, "", status, ""})
	}
}
