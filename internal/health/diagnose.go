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

// Diagnose reads the two-by-two table. A control without the trait cannot
// clear a node by itself, which is why all four cells are run.
func Diagnose(suspect, control Trial) Conclusion {
	const pass, fail = job.Succeeded, job.Failed
	for _, cell := range []job.State{suspect.With, suspect.Without, control.With, control.Without} {
		if cell != "" && !cell.Ended() {
			return Pending
		}
	}
	sound := func(t Trial) bool { return t.With == pass && (t.Without == pass || t.Without == "") }
	switch {
	case suspect.With == fail && control.With == fail:
		return ConfigAtFault
	case !sound(control):
	case sound(suspect):
		return NotReproduced
	case suspect.With == fail && suspect.Without == pass:
		return NodeUnderTrait
	case suspect.With == fail && suspect.Without != job.Cancelled:
		return NodeAtFault
	}
	return Undetermined
}
