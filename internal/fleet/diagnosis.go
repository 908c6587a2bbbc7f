package fleet

import (
	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

// A Diagnosis is the question and the answer of a sweep that tests a suspicion.
type Diagnosis struct {
	Sweep job.SweepID `json:"sweep" doc:"The sweep that runs the experiment"`
	request.Suspicion
	Cells   []request.Cell     `json:"cells" doc:"The runs of the experiment"`
	Verdict request.Conclusion `json:"verdict" enum:"pending,node,node-under-trait,config,not-reproduced,undetermined" doc:"What the runs show to be at fault"`
}

// Sentence says what the verdict means.
func (d *Diagnosis) Sentence() string { return d.Explain(d.Verdict) }
