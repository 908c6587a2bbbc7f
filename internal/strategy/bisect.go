package strategy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"

	"gpusweep/internal/analysis"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

const (
	// DefaultSlowdown is the fall, in percent, beyond which an image is bad, unless a bisection names another.
	DefaultSlowdown = 5
	// closeCallRuns is how often an image and the baseline run when one run cannot tell.
	closeCallRuns = 3
	// closeMargin is the least distance from the threshold, in percentage points, at which one run can tell.
	closeMargin = 2
	// spareJobs leaves room in the job limit for images that cannot be tested.
	spareJobs = 8
	maxImages = 1000
)

// A bisectionSearch finds the first of some images that is bad.
type bisectionSearch struct{ *request.Bisection }

func (b bisectionSearch) validate() error {
	if len(b.Images) < 2 || len(b.Images) > maxImages {
		return fmt.Errorf("a bisection needs from 2 to %d images, the oldest first", maxImages)
	}
	for i, image := range b.Images {
		if image == "" || slices.Contains(b.Images[:i], image) {
			return fmt.Errorf("image %d of the bisection, %q, is empty or is listed twice", i+1, image)
		}
	}
	if !(b.Threshold >= 0 && b.Threshold < 100) {
		return errors.New("a bisection's threshold is a percentage below 100")
	}
	return nil
}

// jobLimit allows both ends and each halving to be a close call.
func (b bisectionSearch) jobLimit(int) int {
	halvings := bits.Len(uint(len(b.Images) - 2))
	return min(closeCallRuns*(2+halvings)+spareJobs, closeCallRuns*len(b.Images))
}

// A candidate is one image of a bisection, with its jobs so far.
type candidate struct {
	image string
	runs  []trial
}

func (c *candidate) measured() []job.Result {
	var measured []job.Result
	for _, t := range c.runs {
		if t.result != nil {
			measured = append(measured, *t.result)
		}
	}
	return measured
}

// crash returns the run that the image itself failed, or nil.
func (c *candidate) crash() *trial {
	for i, t := range c.runs {
		if t.State == job.Failed && isImagesFault(t.lastFailure()) {
			return &c.runs[i]
		}
	}
	return nil
}

// isImagesFault tells a crash from a failure to pull the image, to download weights, or of the host.
func isImagesFault(f *job.Failure) bool {
	if f == nil || f.Stage == job.StageSandbox || f.Stage == job.StageDownload || f.Class == "image-not-found" {
		return false
	}
	return f.Blame != job.BlameInfrastructure && f.Blame != job.BlameNode && f.Blame != job.BlameNone
}

// isUntestable reports whether the image was tried, and showed nothing of itself.
func (c *candidate) isUntestable() bool {
	return len(c.runs) > 0 && c.runs[0].State.Ended() && c.crash() == nil && len(c.measured()) == 0
}

// A bisector is one decision of a bisection.
type bisector struct {
	threshold float64
	// all has every image, and testable those that are not known to be untestable. The first of those is the baseline.
	all, testable []*candidate
}

// A wantedRun asks for another run of an image.
type wantedRun struct {
	*candidate
	why string
}

func (b bisectionSearch) next(trials []trial, step *Step) {
	search := bisector{threshold: cmp.Or(b.Threshold, DefaultSlowdown)}
	for _, image := range b.Images {
		c := &candidate{image: image}
		for _, t := range trials {
			if t.Variant.Value(job.VariedImage) == image {
				c.runs = append(c.runs, t)
			}
		}
		search.all = append(search.all, c)
		if !c.isUntestable() {
			search.testable = append(search.testable, c)
		}
	}

	first := trials[0]
	answer, next := search.decide()
	answer.Subject = fmt.Sprintf("%s %s conc %d", first.Config, analysis.ArmName(first.Point, nil), first.Point.Conc)
	switch {
	case slices.ContainsFunc(trials, func(t trial) bool { return !t.State.Ended() }):
		answer.Final = false
	case next == nil:
		step.Succeeded = answer.Job != 0
	case len(trials) >= b.jobLimit(1):
		answer.Text = fmt.Sprintf("the search used its %d jobs; %s", b.jobLimit(1), answer.Text)
		answer.Final = true
	default:
		addition := Addition{
			Key:     fmt.Sprintf("%s run %d", next.image, len(next.runs)+1),
			Like:    first.Job,
			Level:   first.Point.Level().Value,
			Variant: job.Variant{{Name: job.VariedImage, Value: next.image}},
			Repeat:  len(next.runs) + 1,
			Why:     next.why,
		}
		if baseline := search.testable[0].measured(); len(baseline) > 0 {
			addition.NodesOf = baseline[0].Job
		}
		step.Add = append(step.Add, addition)
	}
	step.Answers = append(step.Answers, answer)
}

// decide returns what is known and, unless that is final, the run that is needed next.
func (b *bisector) decide() (request.Answer, *wantedRun) {
	if len(b.testable) < 2 {
		return request.Answer{Text: "fewer than two of the images could be tested", Final: true}, nil
	}
	baseline := b.testable[0]
	if crash := baseline.crash(); crash != nil {
		text := fmt.Sprintf("the baseline, %s, crashes already (%s), so start from an older image", baseline.image,
			crash.ID)
		return request.Answer{Text: text, Final: true}, nil
	}
	if len(baseline.measured()) == 0 {
		return request.Answer{Text: "the baseline is not measured yet"},
			&wantedRun{baseline, "it is the oldest image that may run, and so the baseline"}
	}

	good := 0
	bad := len(b.testable) - 1
	verdict, next := b.judge(b.testable[bad], "it is the newest image, so it shows whether there is anything to find")
	if next != nil {
		return request.Answer{Text: "the newest image is not judged yet"}, next
	}
	if !verdict.bad {
		text := fmt.Sprintf("no bad image was found: the newest that could be tested, %s, %s", b.testable[bad].image,
			verdict.evidence)
		return request.Answer{Text: text, Final: true, Job: verdict.job}, nil
	}
	for bad-good > 1 {
		known := fmt.Sprintf("%s is good, and %s is bad", b.testable[good].image, b.testable[bad].image)
		middle := b.middle(good, bad)
		judged, next := b.judge(b.testable[middle], known)
		switch {
		case next != nil:
			return request.Answer{Text: known}, next
		case judged.bad:
			bad = middle
			verdict = judged
		default:
			good = middle
		}
	}
	return b.conclude(b.testable[good], b.testable[bad], verdict), nil
}

// middle returns the testable image that is nearest to halfway between two others. It goes by the
// whole list, so that an image that turns out to be untestable does not move the earlier choices.
func (b *bisector) middle(good, bad int) int {
	position := func(i int) int { return slices.Index(b.all, b.testable[i]) }
	halfway := (position(good) + position(bad)) / 2
	middle := good + 1
	for middle+1 < bad && position(middle) < halfway {
		middle++
	}
	return middle
}

// A verdict says whether an image is bad. Its evidence continues a sentence about the image.
type verdict struct {
	bad      bool
	job      job.ID
	evidence string
}

// judge returns the verdict on an image, or else the run that it needs.
func (b *bisector) judge(c *candidate, why string) (verdict, *wantedRun) {
	if crash := c.crash(); crash != nil {
		return verdict{true, crash.ID, fmt.Sprintf("crashes (%s: %s)", crash.ID, crash.lastFailure().Brief())}, nil
	}
	runs := c.measured()
	if len(runs) == 0 {
		return verdict{}, &wantedRun{c, why}
	}
	baseline := b.testable[0]
	figure, change := worstChange(analysis.Median(baseline.measured()), analysis.Median(runs))
	measured := fmt.Sprintf("%s %+.1f%% against %s", figure, change, baseline.image)
	if math.Abs(change+b.threshold) < max(b.threshold/2, closeMargin) {
		for _, repeated := range []*candidate{c, baseline} {
			if len(repeated.runs) < closeCallRuns {
				return verdict{}, &wantedRun{repeated, fmt.Sprintf("%s is a close call, with %s", c.image, measured)}
			}
		}
	}
	basis := runs[0].Job.String()
	if len(runs) > 1 {
		basis = fmt.Sprintf("the median of %d runs", len(runs))
	}
	return verdict{change < -b.threshold, runs[0].Job, fmt.Sprintf("has %s (%s)", measured, basis)}, nil
}

// worstChange returns whichever of throughput and interactivity fell more, with its change in percent.
func worstChange(before, after job.Summary) (figure string, change float64) {
	percent := func(from, to float64) float64 {
		if from <= 0 {
			return 0
		}
		return 100 * (to - from) / from
	}
	throughput := percent(before.ThroughputPerGPU, after.ThroughputPerGPU)
	interactivity := percent(before.Interactivity, after.Interactivity)
	if interactivity < throughput {
		return "interactivity", interactivity
	}
	return "throughput", throughput
}

func (b *bisector) conclude(good, bad *candidate, v verdict) request.Answer {
	var untested []string
	for _, c := range b.all[slices.Index(b.all, good)+1 : slices.Index(b.all, bad)] {
		untested = append(untested, c.image)
	}
	if len(untested) > 0 {
		text := fmt.Sprintf("%s %s, and %s is good; the first bad image may also be %s, which could not be tested",
			bad.image, v.evidence, good.image, strings.Join(untested, " or "))
		return request.Answer{Text: text, Final: true, Job: v.job}
	}
	text := fmt.Sprintf("the first bad image is %s, which %s; %s is good", bad.image, v.evidence, good.image)
	return request.Answer{Text: text, Final: true, Job: v.job, Image: bad.image}
}
