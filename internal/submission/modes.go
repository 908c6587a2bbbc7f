package submission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/sweep"
	"gpusweep/internal/yamlfile"
)

const (
	// InferenceX's fast mode measures for 20 minutes, after one warm-up request per lane.
	fastDuration, fastWarmup = 1200, 1

	// typicalStart is a rough figure for loading a large model, for estimates only.
	typicalStart = 20 * time.Minute
)

// describedBy takes the description and the link from the changelog, unless they are given.
func (req Request) describedBy(changes []sweep.Change) Request {
	if req.Changelog == nil {
		return req
	}
	var descriptions []string
	req.Link = cmp.Or(req.Link, req.Changelog.PullRequest)
	for _, c := range changes {
		if descriptions = append(descriptions, c.Description...); !strings.HasSuffix(c.Link, "XXX") {
			req.Link = cmp.Or(req.Link, c.Link)
		}
	}
	req.Description = cmp.Or(req.Description, strings.Join(descriptions, " "))
	return req
}

// family names the jobs that one failure cancels under fail-fast, or is "" without it.
func (p *Prepared) family(row *sweep.Row) string {
	if !p.FailFast {
		return ""
	}
	return fmt.Sprintf("%s %d/%d eval=%t", row.Scenario, row.ISL, row.OSL, row.EvalOnly)
}

// CanaryJob returns the index of the job to run before the others, or -1. It
// is the quickest real test: fixed lengths if there are any, at the lowest concurrency.
func (p *Prepared) CanaryJob() int {
	cost := func(j *job.Job) []int {
		kind := slices.Index([]bool{j.Point.Scenario == job.FixedSeqLen && !j.Point.EvalOnly, !j.Point.EvalOnly, true}, true)
		return []int{kind, j.Point.Conc}
	}
	best := -1
	for i := range p.Jobs {
		if j := &p.Jobs[i]; p.Canary && j.Reuses == nil && (best < 0 || slices.Compare(cost(j), cost(&p.Jobs[best])) < 0) {
			best = i
		}
	}
	return best
}

// WarnOfReuse adds the warnings that the jobs' reused results call for.
func (p *Prepared) WarnOfReuse() {
	for _, j := range p.Jobs {
		if j.Reuses != nil && !strings.Contains(j.Point.Image, "@sha256:") {
			p.Warnings.Addf(yamlfile.Pos{}, "%s is a tag, which may have moved since the reused results were measured; pin it by digest", j.Point.Image)
		}
	}
}

// NodeHours estimates what the jobs that must run will cost, if none fails.
func (p *Prepared) NodeHours() float64 {
	var total time.Duration
	for _, j := range p.Jobs {
		if j.Reuses == nil {
			total += typicalStart + j.Point.RunTime()
		}
	}
	return total.Round(36 * time.Second).Hours()
}
