package health

import "gpusweep/internal/job"

// A Conclusion is what a controlled experiment shows.
type Conclusion string

// The conclusions of an experiment.
const (
	Pending        Conclusion = "pending"
	NodeAtFault    Conclusion = "node"
	NodeUnderTrait Conclusion = "node-under-trait"
	ConfigAtFault  Conclusion = "config"
	NotReproduced  Conclusion = "not-reproduced"
	Undetermined   Conclusion = "undetermined"
)

// A Trial is one node's outcomes with and without the suspected trait.
// Without is empty if the job has no trait to remove.
type Trial struct{ With, Without job.State }

func (t Trial) isPending() bool {
	return t.With != "" && !t.With.Ended() || t.Without != "" && !t.Without.Ended()
}

func (t Trial) allPassed() bool {
	return t.With == job.Succeeded && (t.Without == job.Succeeded || t.Without == "")
}

// Diagnose reads the two-by-two table. A control without the trait cannot
// clear a node by itself, which is why all four cells are run.
func Diagnose(suspect, control Trial) Conclusion {
	switch {
	case suspect.isPending() || control.isPending():
		return Pending
	case suspect.With == job.Failed && control.With == job.Failed:
		return ConfigAtFault
	case !control.allPassed():
		return Undetermined
	case suspect.allPassed():
		return NotReproduced
	case suspect.With == job.Failed && suspect.Without == job.Succeeded:
		return NodeUnderTrait
	case suspect.With == job.Failed && suspect.Without != job.Cancelled:
		return NodeAtFault
	default:
		return Undetermined
	}
}
