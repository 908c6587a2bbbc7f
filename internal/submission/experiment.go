package submission

import (
	"fmt"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// Experiment returns the controlled experiment for a job of this request: the
// job on each node, with and without a trait, and nothing else changed.
func (req *Request) Experiment(j *job.Job, trait job.Trait, nodes ...string) (*Prepared, error) {
	variants := []job.Job{*j}
	if trait != "" {
		without := *j
		without.Point, without.Arm = j.Point.Without(trait), j.Arm+"-no-"+string(trait)
		rendered, err := req.Planner()(&without, node.Facts{})
		if err != nil {
			return nil, fmt.Errorf("%s cannot be run without %s: %w", j.ID, trait, err)
		}
		without.Needs = rendered.Needs
		variants = append(variants, without)
	}
	p := &Prepared{Request: *req}
	p.Key, p.Description = "", fmt.Sprintf("Diagnosis of %s on %s", j.ID, nodes[0])
	p.Canary = false
	for _, name := range nodes {
		for _, v := range variants {
			v.Purpose, v.Placement = job.Diagnosis, job.Placement{Only: []string{name}}
			v.Family, v.Reuses = "", nil
			v.Priority++ // someone is waiting for the answer
			p.Jobs = append(p.Jobs, v)
		}
	}
	return p, nil
}
