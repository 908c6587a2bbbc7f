package fleet

import (
	"fmt"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
)

// A Diagnosis is a controlled experiment on one job. It runs as a sweep.
type Diagnosis struct {
	Sweep   job.SweepID       `json:"sweep" doc:"The sweep that runs the experiment"`
	Job     job.ID            `json:"job" doc:"The job that is being explained"`
	Suspect string            `json:"suspect" doc:"The node that is under test"`
	Control string            `json:"control" doc:"The node that it is compared with"`
	Trait   job.Trait         `json:"trait,omitempty" doc:"The trait that the runs are made with and without"`
	Cells   []Cell            `json:"cells" doc:"The runs of the experiment"`
	Verdict health.Conclusion `json:"verdict" enum:"pending,node,node-under-trait,config,not-reproduced,undetermined" doc:"What the runs show to be at fault"`
}

// Sentence says what the verdict means.
func (d *Diagnosis) Sentence() string {
	switch d.Verdict {
	case health.NodeAtFault:
		return fmt.Sprintf("node. %s fails what %s passes.", d.Suspect, d.Control)
	case health.NodeUnderTrait:
		return fmt.Sprintf("node under %s. %s fails only with it, and %s passes either way.", d.Trait, d.Suspect, d.Control)
	case health.ConfigAtFault:
		return "config. The job fails on both nodes."
	case health.NotReproduced:
		return "not reproduced. Every run passed, so the failure was chance or is intermittent."
	case health.Pending:
		return "pending."
	default:
		return "undetermined. The outcomes fit no single cause, or a run is missing."
	}
}

// A Cell is one run of the experiment.
type Cell struct {
	Node      string    `json:"node" doc:"The node that it runs on"`
	WithTrait bool      `json:"with_trait" doc:"Whether the job keeps the trait that is under test"`
	Job       job.ID    `json:"job" doc:"The job that makes the run"`
	State     job.State `json:"state" doc:"That job's state"`
	Class     string    `json:"class,omitempty" doc:"The class of its failure, if it failed"`
}
