package submission

import (
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// Exclude refuses the request if a function gives a reason why one of its jobs cannot run.
// Under SkipUnsupported, it leaves those jobs out instead. The error is a yamlfile.Problems.
func (p *Prepared) Exclude(reason func(*job.Job) string) error {
	var problems yamlfile.Problems
	p.Jobs = slices.DeleteFunc(p.Jobs, func(j job.Job) bool {
		why := reason(&j)
		switch {
		case why == "":
			return false
		case p.SkipUnsupported:
			p.skip(yamlfile.Problems{{Message: j.Config + ": " + why}})
		default:
			problems.Notef("%s: %s; narrow the selection, or pass --skip-unsupported to run the rest", j.Config, why)
		}
		chosen := slices.IndexFunc(p.Chosen, func(c request.Choice) bool { return c.Config == j.Config && c.Recipe == j.Recipe && c.Points > 0 })
		if chosen >= 0 {
			p.Chosen[chosen].Points--
		}
		return true
	})
	p.Chosen = slices.DeleteFunc(p.Chosen, func(c request.Choice) bool { return c.Points == 0 })
	return problems.Err()
}
