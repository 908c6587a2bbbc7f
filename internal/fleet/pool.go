// Package fleet holds what the orchestrator keeps on record about its nodes and pools: verdicts and their events,
// operators' orders, counts of crashes, and diagnoses. Package health decides the verdicts, the store reads these
// values, and the API serves them.
package fleet

import (
	"gpusweep/internal/job"
)

// A Pool is a set of like nodes, and the verdicts on its work.
type Pool struct {
	Name      string `json:"name" doc:"The runner label that its nodes share"`
	Reference job.ID `json:"reference,omitempty" doc:"The job that nodes' speeds are compared with"`
	Status
}
