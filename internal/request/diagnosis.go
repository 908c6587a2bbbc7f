package request

import (
	"fmt"

	"gpusweep/internal/job"
)

// A Suspicion asks whether a node or the config is at fault for a job's failure.
type Suspicion struct {
	Job     job.ID    `json:"job" doc:"The job that is being explained"`
	Suspect string    `json:"suspect" doc:"The node that is under test"`
	Control string    `json:"control" doc:"The node that it is compared with"`
	Trait   job.Trait `json:"trait,omitempty" doc:"The trait that the runs are made with and without"`
}

// A Cell is one run of the experiment that tests a suspicion.
type Cell struct {
	Node      string    `json:"node" doc:"The node that it runs on"`
	WithTrait bool      `json:"with_trait" doc:"Whether the job keeps the trait that is under test"`
	Job       job.ID    `json:"job" doc:"The job that makes the run"`
	State     job.State `json:"state" doc:"That job's state"`
	Class     string    `json:"class,omitempty" doc:"The class of its failure, if it failed"`
}

// A Conclusion is what such an experiment shows.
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

// Explain says what a conclusion means for the suspicion.
func (s Suspicion) Explain(c Conclusion) string {
	switch c {
	case NodeAtFault:
		return fmt.Sprintf("node. %s fails what %s passes.", s.Suspect, s.Control)
	case NodeUnderTrait:
		return fmt.Sprintf("node under %s. %s fails only with it, and %s passes either way.",
			s.Trait, s.Suspect, s.Control)
	case ConfigAtFault:
		return "config. The job fails on both nodes."
	case NotReproduced:
		return "not reproduced. Every run passed, so the failure was chance or is intermittent."
	case Pending:
		return "pending."
	}
	return fmt.Sprintf("undetermined. The outcomes fit no single cause, or a run is missing. "+
		"Diagnosing %s again, with another control than %s, would settle it.", s.Job, s.Control)
}
