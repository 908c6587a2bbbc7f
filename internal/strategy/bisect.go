package strategy

import (
	"cmp"
	"errors"
	"fmt"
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
	// maxImageRuns is how often an image runs before the search gives up telling, unless it is asked for more.
	// It is what a noise of 5% needs for a fall of twice the default threshold. A quiet node needs 2 or 3.
	maxImageRuns = 24
	// blankRuns is how many runs of a point may show nothing before the point is given up.
	blankRuns = 2
	// spareJobs leaves room in the job limit for images that cannot be tested, and for nodes that break.
	spareJobs = 8
	maxImages = 1000
)

// A bisectionSearch finds the first of some images that is bad. It halves the list by what the images look like,
// and then runs the last good image, the first bad one and the baseline until their runs show it. If they show
// otherwise, the halving goes on from there.
type bisectionSearch struct {
	*request.Bisection
	repeat int
}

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

func (b bisectionSearch) maxRuns() int { return max(maxImageRuns, b.repeat) }

// jobLimit allows each halving to be looked at twice, and the images of the answer to take all their runs.
func (b bisectionSearch) jobLimit(int) int {
	halvings := bits.Len(uint(len(b.Images) - 2))
	return min(len(b.Images), 3)*b.maxRuns() + 2*halvings + spareJobs
}

// A candidate is one image of a bisection, with its jobs so far.
type candidate struct {
	image string
	// jobs counts all of them. runs leaves out those that are set aside.
	jobs                    int
	runs, measured, crashes runs
}

func newCandidate(image string, all runs) *candidate {
	return &candidate{
		image: image, jobs: len(all), runs: all.only(func(t trial) bool { return !t.setAside }),
		measured: all.trusted(), crashes: all.only(trial.crashed),
	}
}

func (c *candidate) isBlank() bool { return len(c.measured)+len(c.crashes) == 0 }

// isUntestable reports whether the image was tried, and showed nothing of itself.
func (c *candidate) isUntestable() bool {
	cancelled := slices.ContainsFunc(c.runs, func(t trial) bool { return t.State == job.Cancelled })
	return c.isBlank() && c.runs.haveEnded() && (cancelled || len(c.runs) >= blankRuns)
}

// seemsToCrash takes one crash among passes for chance.
func (c *candidate) seemsToCrash() bool {
	return len(c.crashes) > 1 || len(c.crashes) == 1 && len(c.measured) == 0
}

// A bisector is one decision of a bisection.
type bisector struct {
	bisectionSearch
	threshold float64
	// all has every image, and testable those that are not known to be untestable. The first of those is the baseline.
	all, testable []*candidate
}

func (b bisectionSearch) next(trials runs, nodes survey, step *Step) {
	search := bisector{bisectionSearch: b, threshold: cmp.Or(b.Threshold, DefaultSlowdown)}
	for _, image := range b.Images {
		c := newCandidate(image, trials.only(func(t trial) bool { return t.Variant.Value(job.VariedImage) == image }))
		if slices.ContainsFunc(search.all, func(older *candidate) bool { return len(older.measured) > 0 }) {
			// An older image kept up with the rate, so to fall behind it is to be slower.
			c.measured = c.runs.only(func(t trial) bool { return t.isTrusted() || t.fellBehind() })
		}
		search.all = append(search.all, c)
		if !c.isUntestable() {
			search.testable = append(search.testable, c)
		}
	}

	first := trials[0]
	answer, wanted := search.decide()
	switch {
	case !trials.haveEnded() && wanted == nil:
		answer = request.Answer{Text: "a run is yet to end"}
	case !trials.haveEnded() || wanted == nil:
	case nodes.stuck:
		answer = settle(answer, job.CannotTell, answer.Text+", and "+noSoundNode)
	case len(trials) >= b.jobLimit(1):
		answer = settle(answer, job.CannotTell, fmt.Sprintf("the search used its %d jobs, and %s; %s",
			b.jobLimit(1), answer.Text, adviseRuns(2*b.maxRuns(), "each image")))
	default:
		addition := Addition{
			Key:     fmt.Sprintf("%s run %d", wanted.image, wanted.jobs+1),
			Like:    first.Job,
			Level:   first.level(),
			Variant: job.Variant{{Name: job.VariedImage, Value: wanted.image}},
			Repeat:  wanted.jobs + 1,
			Why:     answer.Text,
		}
		placeRun(&addition, wanted.runs, trials)
		step.Add = append(step.Add, addition)
	}
	answer.Subject = fmt.Sprintf("%s %s %s", first.Config, analysis.ArmName(first.Point, nil), first.Point.Level())
	answer.Text += nodes.note
	step.Answers = append(step.Answers, answer)
}

// placeRun has each image take turns on the same two nodes, so that a difference between the nodes falls on all
// images alike, and a broken node shows against the other. They are the two that ran most lately.
func placeRun(a *Addition, own, all runs) {
	ran := all.only(func(t trial) bool { return (t.isTrusted() || t.crashed()) && len(t.nodes()) == 1 })
	on := func(r runs, example trial) runs {
		return r.only(func(t trial) bool { return slices.Contains(t.nodes(), example.nodes()[0]) })
	}
	var pair runs // the first run on each of the two
	for _, t := range slices.Backward(ran) {
		if len(pair) < 2 && len(on(pair, t)) == 0 {
			pair = append(pair, on(ran, t)[0])
		}
	}
	if len(pair) == 0 {
		return
	}
	least := slices.MinFunc(pair, func(x, y trial) int {
		return cmp.Or(len(on(own, x))-len(on(own, y)), cmp.Compare(x.ID, y.ID))
	})
	if len(pair) == 1 && len(on(own, least)) > 0 {
		a.ApartFrom = []job.ID{least.ID}
	} else {
		a.NodesOf = least.ID
	}
}

// decide returns what is known and, unless that is final, the image to run next.
func (b *bisector) decide() (request.Answer, *candidate) {
	if len(b.testable) < 2 {
		return settle(request.Answer{}, job.CannotTell,
			"fewer than two of the images could be tested"+adviseOnUntestable(b.all)), nil
	}
	baseline := b.testable[0]
	switch {
	case len(baseline.crashes) > 1:
		return settle(request.Answer{}, job.CannotTell, fmt.Sprintf(
			"the baseline, %s, crashes already (%s); a search from an older image, on sound nodes, would settle it",
			baseline.image, baseline.crashes.last().ID)), nil
	case len(baseline.measured) == 0:
		return request.Answer{Text: "the baseline, " + baseline.image + ", is not measured yet"}, baseline
	}

	good := 0
	bad := len(b.testable) - 1
	switch newest := b.testable[bad]; {
	case newest.isBlank():
		return request.Answer{Text: "the newest image is to show whether there is anything to find"}, newest
	case !b.seemsBad(newest):
		return b.check(newest, nil)
	}
	for bad-good > 1 {
		middle := b.middle(good, bad)
		switch c := b.testable[middle]; {
		case c.isBlank():
			return request.Answer{Text: seeming(b.testable[good], b.testable[bad])}, c
		case b.seemsBad(c):
			bad = middle
		default:
			good = middle
		}
	}
	return b.check(b.testable[good], b.testable[bad])
}

func seeming(good, bad *candidate) string {
	if bad == nil {
		return good.image + " looks good"
	}
	return fmt.Sprintf("%s looks good, and %s looks bad", good.image, bad.image)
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

// speeds are the figures whose fall makes an image bad.
var speeds = []analysis.Figure{analysis.Throughput, analysis.Interactivity}

// worstChange returns whichever of an image's speeds fell most from the baseline's, with its change in percent.
func (b *bisector) worstChange(c *candidate) (analysis.Figure, float64) {
	before, after := b.testable[0].measured.median(), c.measured.median()
	change := func(figure analysis.Figure) float64 {
		if from := figure.Of(&before); from > 0 {
			return 100 * (figure.Of(&after) - from) / from
		}
		return 0
	}
	worst := slices.MinFunc(speeds, func(x, y analysis.Figure) int { return cmp.Compare(change(x), change(y)) })
	return worst, change(worst)
}

func (b *bisector) seemsBad(c *candidate) bool {
	if c.seemsToCrash() {
		return true
	}
	_, change := b.worstChange(c)
	return change < -b.threshold
}

// evidence continues a sentence about an image with what its runs measured.
func (b *bisector) evidence(c *candidate) string {
	if c.seemsToCrash() {
		crash := c.crashes.last()
		return fmt.Sprintf("crashes (%s on %s; %s: %s)", count(len(c.crashes), "run"),
			count(len(c.crashes.nodes()), "node"), crash.ID, crash.lastFailure().Brief())
	}
	baseline := b.testable[0]
	figure, change := b.worstChange(c)
	return fmt.Sprintf("has %s %+.1f%% against %s (the median of %s on %s)", figure.Name, change, baseline.image,
		count(len(c.measured), "run"), count(len(c.measured.nodes()), "node"))
}

// check concludes once the runs show that the last good image is good, and that the one after it, if any, is bad.
func (b *bisector) check(good, bad *candidate) (request.Answer, *candidate) {
	baseline := b.testable[0]
	var unsure []*candidate
	switch {
	case bad == nil:
	case !bad.seemsToCrash():
		if !b.shows(bad, job.Yes) {
			unsure = append(unsure, bad, baseline)
		}
	case len(bad.crashes) < 2:
		unsure = append(unsure, bad)
	case good.measured.last().ID < bad.crashes[1].ID: // whatever the image, it might crash by now
		unsure = append(unsure, good)
	}
	if good != baseline && !b.shows(good, job.No) {
		unsure = append(unsure, good, baseline)
	}
	if len(unsure) == 0 {
		return b.conclude(good, bad), nil
	}

	doubted := unsure[0]
	unsure = slices.DeleteFunc(unsure, func(c *candidate) bool { return len(c.measured) >= b.maxRuns() })
	if len(unsure) == 0 {
		return settle(request.Answer{}, job.CannotTell, fmt.Sprintf(
			"%s, but %s %s, which is too close to the threshold of %g%%; %s", seeming(good, bad), doubted.image,
			b.evidence(doubted), b.threshold, adviseRuns(2*b.maxRuns(), doubted.image+" and "+baseline.image))), nil
	}
	next := slices.MinFunc(unsure, func(x, y *candidate) int { return len(x.runs) - len(y.runs) })
	return request.Answer{Text: seeming(good, bad) + ", which is being checked"}, next
}

// shows reports whether the runs show that an image is slower than the baseline by the threshold, or that it is not.
func (b *bisector) shows(c *candidate, slower job.Outcome) bool {
	baseline := b.testable[0]
	fewest := min(len(baseline.measured), len(c.measured))
	if fewest < max(2, b.repeat) {
		return false
	}
	shown := job.No
	for _, figure := range speeds {
		read := func(r *job.Result) float64 { return figure.Of(&r.Summary) }
		judged := analysis.Falls(baseline.measured.figures(read), c.measured.figures(read), b.threshold)
		switch {
		case !isSure(judged, fewest):
			shown = job.CannotTell
		case judged.Outcome == job.Yes:
			return slower == job.Yes
		}
	}
	return slower == shown
}

func (b *bisector) conclude(good, bad *candidate) request.Answer {
	if bad == nil {
		answer := request.Answer{Job: good.measured[0].ID}
		untested := slices.Concat(b.all[:slices.Index(b.all, b.testable[0])], b.all[slices.Index(b.all, good)+1:])
		if len(untested) > 0 {
			return settle(answer, job.CannotTell, fmt.Sprintf("%s %s, but an end of the list could not be tested%s",
				good.image, b.evidence(good), adviseOnUntestable(untested)))
		}
		return settle(answer, job.No,
			fmt.Sprintf("no bad image was found: the newest, %s, %s", good.image, b.evidence(good)))
	}

	shows := bad.measured
	if bad.seemsToCrash() {
		shows = bad.crashes
	}
	answer := request.Answer{Job: shows[0].ID}
	if between := b.all[slices.Index(b.all, good)+1 : slices.Index(b.all, bad)]; len(between) > 0 {
		return settle(answer, job.CannotTell, fmt.Sprintf(
			"%s %s, and %s is good, but the first bad image may lie between%s",
			bad.image, b.evidence(bad), good.image, adviseOnUntestable(between)))
	}
	answer.Image = bad.image
	return settle(answer, job.Yes,
		fmt.Sprintf("the first bad image is %s, which %s; %s is good", bad.image, b.evidence(bad), good.image))
}

// adviseOnUntestable continues an answer with the runs that some untestable images lack.
func adviseOnUntestable(images []*candidate) string {
	var lacks []string
	for _, c := range images {
		if c.isUntestable() {
			lacks = append(lacks, fmt.Sprintf("%s, where %s", c.image, c.runs.last().whyUntrusted()))
		}
	}
	return "; what would settle it is a sound run of " + strings.Join(lacks, ", and of ")
}

// adviseRuns says how to get the runs that a search lacked.
func adviseRuns(runs int, of string) string {
	runs = min(runs, request.MaxRepeats)
	return fmt.Sprintf("%d runs of %s may settle it (--repeat %[1]d)", runs, of)
}
