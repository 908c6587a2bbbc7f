package strategy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
)

// bisect has a letter for each image, which is named by its index: good, slow, crashing, missing,
// or one whose first run is a little worse (n) or a little better (u) than the threshold, unlike its later ones.
func bisect(t *testing.T, images string) ([]job.Job, request.Answer) {
	t.Helper()
	var names []string
	for i := range images {
		names = append(names, fmt.Sprint("v", i))
	}
	runs := map[int]int{}
	first := job.Job{Variant: job.Variant{{Name: job.VariedImage, Value: names[0]}}}
	jobs, step := search(t, request.Spec{Bisect: &request.Bisection{Images: names}}, first, func(j *job.Job) outcome {
		index := slices.Index(names, j.Variant.Value(job.VariedImage))
		runs[index]++
		kind := images[index]
		switch kind {
		case 'c':
			return outcome{failure: &job.Failure{Stage: job.StageServer}}
		case 'm':
			return outcome{failure: &job.Failure{Stage: job.StageSandbox}}
		}
		throughput := map[byte]float64{'g': 100, 's': 80, 'n': 98, 'u': 93}[kind]
		if runs[index] == 1 {
			throughput += map[byte]float64{'n': -4, 'u': 3}[kind]
		}
		return outcome{Measurement: job.Measurement{Summary: job.Summary{ThroughputPerGPU: throughput}}}
	})
	return jobs, step.Answers[0]
}

func TestBisectionFindsEveryPositionInLogSteps(t *testing.T) {
	for _, bad := range []string{"s", "c"} {
		for good := 1; good < 33; good++ {
			jobs, answer := bisect(t, strings.Repeat("g", good)+strings.Repeat(bad, 33-good))
			if answer.Image != fmt.Sprint("v", good) || len(jobs) > 2+5 {
				t.Errorf("with %d good images, %d jobs gave %+v", good, len(jobs), answer)
			}
		}
	}
}

func TestBisection(t *testing.T) {
	for images, want := range map[string]struct{ image, text string }{
		"gggg":    {"", "no bad image"},
		"cccc":    {"", "crashes already"},
		"mggcm":   {"v3", "crashes"},
		"ggmggcc": {"v5", "v4 is good"},
		"gggmccc": {"", "may also be v3"},
		"gmm":     {"", "fewer than two"},
		"ggnss":   {"v3", "throughput -20.0%"},
		"gguss":   {"v2", "the median of 3 runs"},
	} {
		_, answer := bisect(t, images)
		testrig.WantText(t, answer.Text, want.text)
		if answer.Image != want.image {
			t.Errorf("%s gave %+v", images, answer)
		}
	}
}
