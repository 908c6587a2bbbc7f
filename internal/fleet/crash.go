package fleet

import (
	"time"

	"gpusweep/internal/job"
)

// A CrashFilter selects attempts that passed or failed. A zero field matches any.
type CrashFilter struct {
	Hours  int    `query:"hours" minimum:"0" maximum:"1000000" doc:"Only attempts that ended this recently"`
	Pool   string `query:"pool" doc:"Only attempts on the nodes of this pool"`
	Image  string `query:"image" doc:"Only attempts of this container image"`
	Node   string `query:"node" doc:"Only attempts on this node"`
	Class  string `query:"class" doc:"Count only failures of this class"`
	Config string `query:"config" doc:"Only attempts of this config key"`
	Traits string `query:"traits" doc:"The job's traits, joined by commas, or none"`

	Fingerprint string `query:"fingerprint" doc:"Count only failures with this fingerprint"`
}

// A CrashCount is how one node has done on one config or one set of traits, or how often it had one fingerprint.
type CrashCount struct {
	Node     string `json:"node" doc:"The node that the attempts ran on"`
	Work     string `json:"work" doc:"The config, set of traits or fingerprint that is counted by"`
	Failed   int    `json:"failed" doc:"How many of the attempts failed"`
	Attempts int    `json:"attempts" doc:"How many attempts passed or failed"`
}

// A CrashGroup is the failures that have one fingerprint. One on many nodes points at
// what they ran, and one on a single node under many configs points at that node.
type CrashGroup struct {
	Fingerprint string    `json:"fingerprint" doc:"What the failures' deciding lines have in common"`
	Failed      int       `json:"failed" doc:"How many attempts failed so"`
	Nodes       []string  `json:"nodes" doc:"The nodes that they ran on"`
	Configs     []string  `json:"configs" doc:"The configs that they ran"`
	FirstAt     time.Time `json:"first_at" doc:"When the first of them ended"`
	LastAt      time.Time `json:"last_at" doc:"When the latest of them ended"`

	Example  job.AttemptID `json:"example" doc:"The latest of the attempts"`
	Class    string        `json:"class" doc:"That of the example"`
	Evidence string        `json:"evidence" doc:"The example's deciding line"`
}
