package submission

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"sync/atomic"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/strategy"
	"gpusweep/internal/yamlfile"
)

// The limits of a request, beside those that the sweep package sets on its files.
const (
	// maxPlanBytes leaves room for a plan in one NATS message.
	maxPlanBytes = 768 << 10
	// maxTweakBytes bounds --env and --flag together. Linux refuses an argument above 128 KiB.
	maxTweakBytes = 100_000
	maxNamedNodes = 10_000

	// maxRenderedBytes bounds the time that a request takes, and maxJobBytes its memory and its room in the database.
	maxRenderedBytes = 512 << 20
	maxJobBytes      = 128 << 20
)

// checkLimits checks the parts of a request that are copied into each of its jobs or plans.
func (req *Draft) checkLimits() yamlfile.Problems {
	var problems yamlfile.Problems
	problems.Merge(inferencex.CheckText(yamlfile.Pos{}, "the image", req.Image, inferencex.MaxReferenceBytes))
	for _, file := range req.Recipes {
		name := strings.TrimSuffix(path.Base(file.Name), ".yaml")
		problems.Merge(inferencex.CheckText(yamlfile.Pos{}, "the recipe file", name, inferencex.MaxNameBytes))
		if strings.ContainsRune(file.Content, 0) {
			problems.Addf(yamlfile.Pos{File: file.Name}, "the file is not text; save it as UTF-8")
		}
	}
	for _, nodes := range [][]string{req.Nodes.Only, req.Nodes.Except} {
		if len(nodes) > maxNamedNodes {
			problems.Notef("a list of nodes is over the limit of %d", maxNamedNodes)
			continue
		}
		for _, name := range nodes {
			problems.Merge(inferencex.CheckText(yamlfile.Pos{}, "the node", name, inferencex.MaxNameBytes))
		}
	}

	problems.Merge(req.checkCredentials())
	problems.Merge(req.options().checkGrid())
	problems.Merge(req.options().checkSearch())

	tweakBytes := 0
	for _, settings := range []map[string]string{req.Env, req.Flags} {
		for name, value := range settings {
			tweakBytes += len(name) + len("=") + len(value)
			if strings.ContainsRune(name+value, 0) {
				problems.Notef("the setting %.40q holds a NUL character", name)
			}
		}
	}
	if tweakBytes > maxTweakBytes {
		problems.Notef("--env and --flag are over the limit of %d bytes together", maxTweakBytes)
	}
	return problems
}

// checkPointCount counts each concurrency of a multi-node row, since each becomes a job.
func checkPointCount(rows []inferencex.Row) error {
	points := 0
	for i := range rows {
		points += max(len(rows[i].Concs), 1)
		if points > inferencex.MaxRows {
			return rows[i].Pos.Errorf("the selection expands to more than %d points; narrow it", inferencex.MaxRows)
		}
	}
	return nil
}

// pointsOf counts as checkPointCount does.
func pointsOf(rows []inferencex.Row) int {
	points := 0
	for i := range rows {
		points += max(len(rows[i].Concs), 1)
	}
	return points
}

// A usage adds up what a request's points have cost so far. It is safe for concurrent use.
type usage struct {
	renderedBytes atomic.Int64
	jobBytes      atomic.Int64
}

// measurePlan returns what a plan counts for towards the limit on a request, and refuses one that is too large to send.
// Plans share their patches and their copies of files, so those count for nothing.
func measurePlan(p *plan.Plan) (ownBytes int, err error) {
	encoded, err := json.Marshal(p)
	if err != nil {
		return 0, fmt.Errorf("encoding the plan: %w", err)
	}
	if len(encoded) > maxPlanBytes {
		return 0, yamlfile.Invalidf("the plan, with its patches, is over the limit of %d KiB", maxPlanBytes>>10)
	}
	ownBytes = len(encoded)
	for name := range p.Patches {
		ownBytes -= len(p.Files["patches/"+name])
	}
	for _, file := range p.Member.Copies {
		ownBytes -= base64.StdEncoding.EncodedLen(len(file.Content))
	}
	return ownBytes, nil
}

// addRow counts the text that is kept of a row.
func (u *usage) addRow(out *checkedRow) {
	size := 0
	for i := range out.jobs {
		size += jobTextBytes(&out.jobs[i])
	}
	for _, problems := range []yamlfile.Problems{out.warnings, yamlfile.ProblemsOf(out.err)} {
		for _, problem := range problems {
			size += len(problem.Message)
		}
	}
	u.jobBytes.Add(int64(size))
}

// checkJobText applies the limit on the jobs' text to all that the sweep may come to have,
// with its repeats and the jobs that its search may add, which are like those that it starts with.
func (p *Prepared) checkJobText() error {
	var used usage
	growth := float64(strategy.JobLimit(p.Search, len(p.Jobs))) / float64(len(p.Jobs))
	for i := 0; i < len(p.Jobs) && used.err() == nil; i++ {
		used.jobBytes.Add(int64(growth * float64(jobTextBytes(&p.Jobs[i]))))
	}
	return used.err()
}

func jobTextBytes(j *job.Job) int {
	size := len(j.Config) + len(j.Recipe) + len(j.Point.Image) + len(j.Point.Model) + len(j.Variant.String())
	size += len(j.Point.Workload) + len(j.Point.Endpoint) + len(j.Point.Goodput)
	size += textBytes(j.Placement.Only) + textBytes(j.Placement.Except) + textBytes(j.Needs.Inputs)
	if j.Point.Multinode() {
		size += textBytes(j.Point.Prefill.Settings) + textBytes(j.Point.Decode.Settings)
	}
	return size
}

// textBytes is the length of a list in JSON, without escapes.
func textBytes[T ~string](texts []T) int {
	size := 0
	for _, text := range texts {
		size += len(text) + len(`"",`)
	}
	return size
}

// err says which limit has been passed, if any. It is a yamlfile.Problems.
func (u *usage) err() error {
	switch {
	case u.renderedBytes.Load() > maxRenderedBytes:
		return yamlfile.Invalidf("the points' plans are over the limit of %d MiB together; narrow the selection",
			maxRenderedBytes>>20)
	case u.jobBytes.Load() > maxJobBytes:
		return yamlfile.Invalidf("the jobs' names, nodes, downloads and findings are over the limit of %d MiB together; "+
			"narrow the selection, or vary and repeat less", maxJobBytes>>20)
	}
	return nil
}
