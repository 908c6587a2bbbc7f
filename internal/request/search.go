package request

import "gpusweep/internal/job"

// A Spec is the question that a sweep searches for the answer to. The zero Spec asks none.
type Spec struct {
	Frontier bool       `json:"frontier,omitempty" doc:"Skip the points that a measured point is predicted to beat"`
	SLO      *SLO       `json:"slo,omitempty" doc:"Find each arm's highest concurrency within a latency objective"`
	Bisect   *Bisection `json:"bisect,omitempty" doc:"Find the first of some images that crashes or is slower"`
	Diagnose *Suspicion `json:"diagnose,omitempty" readOnly:"true" doc:"Find whether a node or the config is at fault; POST /jobs/{id}/diagnose asks this"`
}

// Searches reports whether the spec asks a question.
func (s Spec) Searches() bool { return s != Spec{} }

// AddsJobs reports whether the search makes jobs of its own, as against choosing among those of the configs.
func (s Spec) AddsJobs() bool { return s.SLO != nil || s.Bisect != nil }

// An SLO asks for the highest concurrency at which each arm meets a service-level objective.
type SLO struct {
	Objective string `json:"objective" maxLength:"500" doc:"Bounds on latency figures, joined by commas, as in: p90 ttft < 2s"`
	MinConc   int    `json:"min_conc,omitempty" minimum:"1" doc:"The lowest concurrency to try; by default the selection's min_conc, or 1"`
	MaxConc   int    `json:"max_conc,omitempty" minimum:"1" doc:"The highest concurrency to try; by default the selection's max_conc, or at least 1024"`
}

// A Bisection asks which of some images is the first that is bad.
type Bisection struct {
	Images    []string `json:"images" minItems:"2" maxItems:"1000" doc:"Oldest first; the first is the baseline"`
	Threshold float64  `json:"threshold,omitempty" doc:"An image is bad if it crashes, or if throughput or interactivity falls by more than this percentage; 5 by default"`
}

// An Answer is what a search has found about one arm, curve or point.
type Answer struct {
	Subject string `json:"subject" doc:"The arm, curve or point that was searched"`
	Text    string `json:"text" doc:"What was found, as a sentence"`
	Final   bool   `json:"final" doc:"False while the search of this subject goes on"`
	Job     job.ID `json:"job,omitempty" doc:"The job that shows the answer"`
	Conc    int    `json:"conc,omitempty" doc:"The highest concurrency that met the objective; absent if none did"`
	Image   string `json:"image,omitempty" doc:"The first bad image; absent if there is none, or if several could be it"`

	Verdict Conclusion `json:"verdict,omitempty" enum:"pending,node,node-under-trait,config,not-reproduced,undetermined" doc:"What a diagnosis finds to be at fault"`
	Cells   []Cell     `json:"cells,omitempty" doc:"The runs of a diagnosis"`
}
