package strategy_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/strategy"
)

// bisect has a letter for each image, which is named by its index: good, slow, crashing, missing, flagged, at the
// threshold, or one whose first run is on the other side of it than its later ones: nearly bad, unlucky or disturbed.
// The rule, if there is one, may put another letter in its place.
func bisect(t *testing.T, images string, rule func(*job.Job) byte) ([]job.Job, strategy.Step) {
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
		if rule != nil {
			kind = cmp.Or(rule(j), kind)
		}
		switch kind {
		case 'f':
			return outcome{Measurement: job.Measurement{Warnings: []string{"the replies came in batches"}}}
		case 'c':
			return outcome{failure: &job.Failure{Stage: job.StageServer}}
		case 'm':
			return outcome{failure: &job.Failure{Stage: job.StageSandbox}}
		}
		throughput := map[byte]float64{'g': 100, 's': 80, 'n': 98, 'u': 93, 'd': 100, 't': 95}[kind]
		if runs[index] == 1 {
			throughput += map[byte]float64{'n': -4, 'u': 3, 'd': -40}[kind]
		}
		summary := job.Summary{ThroughputPerGPU: throughput, Interactivity: throughput}
		return outcome{Measurement: job.Measurement{Summary: summary}}
	})
	return jobs, step
}

func TestBisectionFindsTheImageThatFallsBehindItsRate(t *testing.T) {
	spec := request.Spec{Bisect: &request.Bisection{Images: []string{"v0", "v1", "v2", "v3"}}}
	first := job.Job{Point: job.Point{Rate: 8}, Variant: job.Variant{{Name: job.VariedImage, Value: "v0"}}}
	_, step := search(t, spec, first, func(j *job.Job) (ran outcome) {
		ran.Summary = job.Summary{ThroughputPerGPU: 100, Interactivity: 100}
		if j.Variant.Value(job.VariedImage) >= "v2" {
			ran.Summary.ThroughputPerGPU, ran.Warnings = 60, []string{job.RateNotReached}
		}
		return ran
	})
	wantAnswer(t, step, job.Yes, "v2", "throughput -40.0%")
}

func TestBisectionFindsEveryPositionInLogSteps(t *testing.T) {
	for _, bad := range []string{"s", "c"} {
		for good := 1; good < 33; good++ {
			jobs, step := bisect(t, strings.Repeat("g", good)+strings.Repeat(bad, 33-good), nil)
			// Both ends and five halvings find it. The two images and the baseline then run twice more at most.
			answer := wantAnswer(t, step, job.Yes, "on 2 nodes")
			if answer.Image != fmt.Sprint("v", good) || len(jobs) > 2+5+6 {
				t.Errorf("with %d good images, %d jobs gave %+v", good, len(jobs), answer)
			}
		}
	}
}

func TestBisection(t *testing.T) {
	for images, want := range map[string]struct {
		outcome     job.Outcome
		image, text string
	}{
		"gggg":    {job.No, "", "no bad image"},
		"gggd":    {job.No, "", "no bad image"},
		"dggss":   {job.Yes, "v3", "throughput -20.0%"},
		"gdgss":   {job.Yes, "v3", "v2 is good"},
		"mggcm":   {job.Yes, "v3", "crashes (2 runs on 2 nodes"},
		"ggmggcc": {job.Yes, "v5", "v4 is good"},
		"ggnss":   {job.Yes, "v3", "throughput -20.0%"},
		"gguss":   {job.Yes, "v2", "throughput -7.0%"},
		"cccc":    {job.CannotTell, "", "crashes already"},
		"gggmccc": {job.CannotTell, "", "a sound run of v3"},
		"ggfs":    {job.CannotTell, "", "came in batches"},
		"gggm":    {job.CannotTell, "", "a sound run of v3"},
		"gmm":     {job.CannotTell, "", "fewer than two"},
		"ggtss":   {job.CannotTell, "", "runs of v2 and v0 may settle it"},
	} {
		t.Run(images, func(t *testing.T) {
			_, step := bisect(t, images, nil)
			if answer := wantAnswer(t, step, want.outcome, want.text); answer.Image != want.image {
				t.Errorf("the answer is %+v", answer)
			}
		})
	}
}

func TestBisectionTellsABrokenNodeFromABadImage(t *testing.T) {
	for _, fault := range []byte("cs") {
		for from := job.ID(1); from < 8; from++ {
			for images, want := range map[string]string{"gggggg": "", "ggggss": "v4", "ggcccc": "v2"} {
				_, step := bisect(t, images, func(j *job.Job) byte {
					crashes := images[j.Variant.Value(job.VariedImage)[1]-'0'] == 'c'
					if j.Attempts[0].Node == "a" && j.ID >= from && !crashes {
						return fault
					}
					return 0
				})
				if answer := step.Answers[0]; answer.Image != want || answer.Outcome == job.CannotTell {
					t.Errorf("with %s, and node a turning %c at %s, the answer is %+v", images, fault, from, answer)
				}
			}
		}
	}
}
