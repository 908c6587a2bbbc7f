package strategy

import (
	"errors"
	"fmt"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

// A diagnosisSearch reads the runs of a job on a suspect and a control node, each with and without a trait.
// A control without the trait cannot clear a node by itself, which is why all four are run.
type diagnosisSearch struct{ *request.Suspicion }

func (diagnosisSearch) validate() error {
	return errors.New("a diagnosis cannot be submitted; start one from the job that failed, with diagnose")
}

func (diagnosisSearch) jobLimit(firstJobs int) int { return firstJobs }

func (d diagnosisSearch) next(trials runs, _ survey, step *Step) {
	answer := request.Answer{Subject: fmt.Sprintf("%s on %s", d.Job, d.Suspect)}
	for _, t := range trials {
		answer.Cells = append(answer.Cells, d.cellOf(t))
	}
	answer.Verdict = d.conclude(answer.Cells)
	answer.Text = d.Explain(answer.Verdict)
	answer.Final = answer.Verdict != request.Pending
	switch answer.Verdict {
	case request.Pending:
	case request.Undetermined:
		answer.Outcome = job.CannotTell
	case request.NotReproduced:
		answer.Outcome = job.No
	default:
		answer.Outcome = job.Yes
	}
	step.Answers = append(step.Answers, answer)
}

func (d diagnosisSearch) cellOf(t trial) request.Cell {
	withTrait := d.Trait == "" || t.Point.Traits().Has(d.Trait)
	cell := request.Cell{Node: t.Placement.Only[0], WithTrait: withTrait, Job: t.ID, State: t.State}
	last := len(t.Attempts) - 1
	switch {
	case last >= 0 && t.Attempts[last].Failure != nil:
		cell.Class = t.Attempts[last].Failure.Class
	case t.State == job.Failed:
		cell.State = job.Cancelled // it never ran, so it shows nothing
	}
	return cell
}

func (d diagnosisSearch) conclude(cells []request.Cell) request.Conclusion {
	ended := func(node string, withTrait bool, state job.State) bool {
		return slices.ContainsFunc(cells, func(c request.Cell) bool {
			return c.Node == node && c.WithTrait == withTrait && c.State == state
		})
	}
	passedAll := func(node string) bool {
		return !slices.ContainsFunc(cells, func(c request.Cell) bool {
			return c.Node == node && c.State != job.Succeeded
		})
	}
	reproduced := ended(d.Suspect, true, job.Failed)
	switch {
	case slices.ContainsFunc(cells, func(c request.Cell) bool { return !c.State.Ended() }):
		return request.Pending
	case reproduced && ended(d.Control, true, job.Failed):
		return request.ConfigAtFault
	case !passedAll(d.Control):
		return request.Undetermined
	case passedAll(d.Suspect):
		return request.NotReproduced
	case reproduced && ended(d.Suspect, false, job.Succeeded):
		return request.NodeUnderTrait
	case reproduced && !ended(d.Suspect, false, job.Cancelled):
		return request.NodeAtFault
	}
	return request.Undetermined
}
