package strategy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

const (
	// maxSLOPoints is the most jobs that the search of one arm takes.
	maxSLOPoints = 8
	// DefaultMaxConc is the highest concurrency that an SLO search tries, unless it is told another.
	DefaultMaxConc = 1024
	// maxSearchedConc is well within what maxSLOPoints can narrow down.
	maxSearchedConc = 100_000
)

// An sloSearch finds the highest concurrency at which each arm meets an objective.
type sloSearch struct{ *request.SLO }

func (sloSearch) jobLimit(firstJobs int) int { return firstJobs * maxSLOPoints }

func (s sloSearch) validate() error {
	switch {
	case s.MaxConc > maxSearchedConc:
		return fmt.Errorf("an SLO search goes up to a concurrency of %d at most", maxSearchedConc)
	case s.MinConc < 0 || s.MaxConc < 0 || s.MaxConc != 0 && s.MinConc > s.MaxConc:
		return errors.New("an SLO search's lowest concurrency must be from 1 to its highest")
	}
	_, err := parseObjectives(s.Objective)
	return err
}

// CheckStored fails unless the results of a scenario have all the figures that the objective names.
func CheckStored(s *request.SLO, scenario job.Scenario) error {
	objectives, err := parseObjectives(s.Objective)
	if err != nil {
		return err
	}
	for _, o := range objectives {
		if err := o.checkStored(scenario); err != nil {
			return err
		}
	}
	return nil
}

// Range returns the lowest and the highest concurrency to try on the arm of a point.
func Range(s *request.SLO, point job.Point) (lowest, highest int) {
	highest = cmp.Or(s.MaxConc, DefaultMaxConc)
	if point.MaxConc > 0 && point.Scenario == job.FixedSeqLen {
		highest = min(highest, point.MaxConc) // a multi-node row's servers are sized for no more
	}
	return min(max(s.MinConc, 1), highest), highest
}

func (s sloSearch) next(trials []trial, step *Step) {
	objectives, _ := parseObjectives(s.Objective) // the submission was validated
	labels := labelsOf(trials)
	for _, arm := range byArm(trials) {
		first := arm[0]
		answer := s.searchArm(objectives, arm, step)
		answer.Subject = first.Config + " " + labels.OfJob(*first.Job)
		step.Answers = append(step.Answers, answer)
	}
}

// A reading is what one point showed.
type reading struct {
	job  job.ID
	conc int
	met  bool
	// strain is that of the tightest objective, or 0 if the job failed.
	strain float64
	// shown has the figures, or says that the job failed.
	shown string
}

func (r *reading) String() string { return fmt.Sprintf("conc %d (%s, %s)", r.conc, r.job, r.shown) }

func (s sloSearch) searchArm(objectives []objective, arm []trial, step *Step) request.Answer {
	var b bracket
	b.lowest, b.highest = Range(s.SLO, arm[0].Point)
	var readings []reading
	var obstacle error
	underway := false
	for _, t := range arm {
		if !t.State.Ended() {
			underway = true
			continue
		}
		r, err := readTrial(objectives, t, arm)
		if err != nil {
			obstacle = err
			continue
		}
		readings = append(readings, r)
	}
	b.narrow(readings)

	answer := request.Answer{Text: b.describe()}
	if b.met != nil {
		answer.Job = b.met.job
		answer.Conc = b.met.conc
	}
	candidates := b.candidates()
	switch {
	case underway:
	case len(candidates) == 0:
		answer.Text = b.conclude()
		answer.Final = true
	case obstacle != nil:
		answer.Text = fmt.Sprintf("the search stopped, because %v; %s", obstacle, answer.Text)
		answer.Final = true
	case len(arm) >= maxSLOPoints: // only a retry that changed an earlier reading leads here
		answer.Text = fmt.Sprintf("the search used its %d points; %s", maxSLOPoints, answer.Text)
		answer.Final = true
	default:
		conc := b.choose(candidates, maxSLOPoints-len(arm))
		step.Add = append(step.Add, Addition{
			Key:     fmt.Sprintf("%s conc %d", arm[0].ID, conc),
			Like:    arm[0].Job,
			Level:   float64(conc),
			Variant: arm[0].Variant,
			Why:     answer.Text,
		})
	}
	return answer
}

// readTrial says whether a job that has ended met the objectives. It fails if the job tells nothing of its load.
func readTrial(objectives []objective, t trial, arm []trial) (reading, error) {
	r := reading{job: t.ID, conc: t.Point.Conc}
	if t.result == nil {
		if t.State != job.Failed || !failedOfItsLoad(t, arm) {
			return r, fmt.Errorf("%s has no result (%s)", t.ID, t.Reason)
		}
		r.shown = "failed"
		return r, nil
	}
	r.met = true
	var shown []string
	for _, o := range objectives {
		figure := t.result.Latency.Figure(o.statistic, o.metric)
		if figure <= 0 {
			return r, fmt.Errorf("the result of %s has no %s", t.ID, o.name())
		}
		r.met = r.met && o.isMetBy(figure)
		r.strain = max(r.strain, o.strain(figure))
		shown = append(shown, o.format(figure))
	}
	if len(t.result.Warnings) > 0 {
		shown = append(shown, "flagged")
	}
	r.shown = strings.Join(shown, ", ")
	return r, nil
}

// failedOfItsLoad reports whether a failed job's concurrency can be taken for too high:
// it failed under load, or it failed to start where a lower concurrency ran.
func failedOfItsLoad(t trial, arm []trial) bool {
	failure := t.lastFailure()
	if failure != nil && (failure.Blame == job.BlameInfrastructure || failure.Blame == job.BlameNode) {
		return false
	}
	lowerRan := slices.ContainsFunc(arm, func(other trial) bool {
		return other.result != nil && other.Point.Conc < t.Point.Conc
	})
	return lowerRan || failure != nil && failure.Stage == job.StageWorkload
}

// A bracket is what is known of where an arm stops meeting its objective.
type bracket struct {
	lowest, highest int
	// missed is the lowest point that missed it, and met the highest below that. Either may be nil.
	met, missed *reading
}

func (b *bracket) narrow(readings []reading) {
	slices.SortFunc(readings, func(x, y reading) int { return cmp.Compare(x.conc, y.conc) })
	for i := range readings {
		if !readings[i].met {
			b.missed = &readings[i]
			return
		}
		b.met = &readings[i]
	}
}

// stepUp returns the highest concurrency that is within 10% of another, or else the next one.
func stepUp(conc int) int { return conc + max(conc/10, 1) }

// candidates returns concurrencies that split the bracket into steps of 10%. With none, it is narrow enough.
func (b *bracket) candidates() []int {
	conc := b.lowest
	if b.met != nil {
		conc = stepUp(b.met.conc)
	}
	end := b.highest + 1
	if b.missed != nil {
		end = b.missed.conc
	}
	var candidates []int
	for ; conc < end; conc = stepUp(conc) {
		candidates = append(candidates, conc)
	}
	return candidates
}

// choose returns the concurrency nearest to the guess from which, whatever it
// shows, halving could still settle all the candidates with the points that are left.
func (b *bracket) choose(candidates []int, pointsLeft int) int {
	settled := 1<<(pointsLeft-1) - 1 // how many candidates the points after this one can settle
	last := len(candidates) - 1
	high := min(settled, last)
	low := min(max(last-settled, 0), high)
	return min(max(b.guess(), candidates[low]), candidates[high])
}

// guess doubles or halves until there is a bracket, and then interpolates on logarithmic scales.
func (b *bracket) guess() int {
	switch {
	case b.missed == nil:
		return 2 * b.met.conc
	case b.met == nil:
		return b.missed.conc / 2
	}
	share := 0.5
	if b.missed.strain > b.met.strain {
		share = math.Log(1/b.met.strain) / math.Log(b.missed.strain/b.met.strain)
	}
	ratio := float64(b.missed.conc) / float64(b.met.conc)
	return int(float64(b.met.conc) * math.Pow(ratio, share))
}

func (b *bracket) describe() string {
	switch {
	case b.met == nil && b.missed == nil:
		return "nothing is measured yet"
	case b.met == nil:
		return fmt.Sprintf("%s misses the SLO", b.missed)
	case b.missed == nil:
		return fmt.Sprintf("%s meets the SLO", b.met)
	}
	return fmt.Sprintf("%s meets the SLO, and %s misses it", b.met, b.missed)
}

func (b *bracket) conclude() string {
	switch {
	case b.met == nil:
		return fmt.Sprintf("no point meets the SLO: even %s misses it", b.missed)
	case b.missed == nil:
		return fmt.Sprintf("%s meets the SLO, and the search goes no higher than %d", b.met, b.highest)
	}
	return fmt.Sprintf("the highest load within the SLO is %s; %s misses it", b.met, b.missed)
}
