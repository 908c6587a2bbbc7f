// Package analysis alone decides when two results are of the same point, which results can be
// trusted, what a frontier is, and how an arm is named. It takes results and returns conclusions,
// and does no I/O.
//
// A workload is a model under one kind of traffic. An arm is one way of serving a workload, and a point is an arm at
// one level: a concurrency, a rate or a speed. The setup is the part of an arm that people edit between sweeps,
// such as the image. Two arms of one sweep that differ only in their setups are called siblings, and
// are never mixed. Between sweeps, a point with another setup is still the same point.
package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

// A Traffic is the requests that a server is sent and the rule by which they arrive, at any level.
type Traffic struct {
	Scenario job.Scenario
	ISL, OSL int
	// source is the hash of a workload's content, or its name where it has none.
	source  string
	kind    job.LevelKind
	arrival job.Arrival
}

// TrafficOf returns the traffic of a point.
func TrafficOf(p job.Point) Traffic {
	t := Traffic{
		Scenario: p.Scenario, ISL: p.ISL, OSL: p.OSL, source: cmp.Or(p.WorkloadHash, p.Workload), kind: p.Level().Kind,
	}
	if t.kind == job.PerSecond {
		t.arrival = cmp.Or(p.Arrival, job.Poisson)
	}
	return t
}

// IsOpenLoop reports whether a point's requests arrive however many are in flight.
func IsOpenLoop(p job.Point) bool { return p.Level().Kind != job.AtOnce }

// isWhole reports whether a point's throughput is that of a whole endpoint, for want of its number of GPUs.
func isWhole(p job.Point) bool { return p.Endpoint != "" && p.GPUs() == 0 }

// IsNamedServer reports whether a job or a result with some recipe is of a server that a sweep file names.
// Its config is then that name.
func IsNamedServer(recipe string) bool { return recipe == "command" || recipe == "endpoint" }

// A Workload is a model under one kind of traffic. Results of different workloads never share a frontier.
type Workload struct {
	// Model is the model's prefix, which its checkpoints in several precisions share.
	Model string
	Traffic
	// whole keeps the throughputs of whole endpoints apart from those of one GPU.
	whole bool
}

// WorkloadOf returns the workload that a point measures.
func WorkloadOf(p job.Point) Workload {
	return Workload{Model: ModelOf(p), Traffic: TrafficOf(p), whole: isWhole(p)}
}

// ModelOf returns the short name of a point's model.
func ModelOf(p job.Point) string { return cmp.Or(p.ModelPrefix, p.Model) }

// A Curve is a workload on one pool. Its arms compete for one frontier.
type Curve struct {
	Workload
	Runner string
}

// An Arm is equal for the jobs and results of a sweep that differ only in their level.
// It leaves out what follows from the level, such as the size of a multi-node row's servers.
type Arm struct {
	Curve
	Config string

	checkpoint, precision, framework string
	speculation                      string
	offloadTier, offloadBackend      string
	// workers has the count and the parallel sizes of each role, and which eval they run, if not the usual one.
	workers              string
	evalOnly, isEndpoint bool
	// variant has the varied values in the order of their names.
	variant string
	setup   setup
}

// A setup is the part of an arm that can be edited without making its points new ones.
type setup struct {
	image, router, offloadVersion, kvTransfer string
	dramGB, maxModelLen, duration, requests   int
	url, limits                               string
	// settings has the launcher's variables, among them the path of the recipe.
	settings string
}

// ArmOf returns the arm of a config's point in one cell of a grid.
func ArmOf(config string, p job.Point, v job.Variant) Arm {
	var workers, settings strings.Builder
	for _, role := range p.Roles() {
		fmt.Fprintf(&workers, "%s %dx %s %q;", role.Role, role.Count, role.Sizes(), role.Hardware)
		if role.DWDP > 1 || role.GPUsEach() != role.Sizes().GPUs() {
			fmt.Fprintf(&workers, "dwdp%d on %d;", role.DWDP, role.GPUsEach())
		}
	}
	workers.WriteString(evalOf(p))
	values := settingsOf(p)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&settings, "%q=%q ", name, values[name])
	}
	return Arm{
		Curve:  Curve{Workload: WorkloadOf(p), Runner: p.Runner},
		Config: config, checkpoint: p.Model, precision: p.Precision, framework: p.Framework,
		speculation: cmp.Or(p.SpecDecoding, "none"),
		offloadTier: cmp.Or(p.KVOffloading, "none"), offloadBackend: p.Offload(),
		workers: workers.String(), evalOnly: p.EvalOnly, isEndpoint: p.Endpoint != "", variant: variantKey(v),
		setup: setup{
			image: p.Image, router: componentName(p.Router), offloadVersion: componentName(p.Backend),
			kvTransfer: p.KVTransfer, dramGB: p.DRAMGB, maxModelLen: p.MaxModelLen, duration: p.Duration,
			requests: p.Requests, url: p.Endpoint, limits: p.Goodput, settings: settings.String(),
		},
	}
}

// evalOf names the eval of a point that is only one, or returns "" for the usual eval.
// An eval that follows a load leaves the load's arm as it is.
func evalOf(p job.Point) string {
	if !p.EvalOnly || cmp.Or(p.EvalFramework, "lm-eval") == "lm-eval" && p.EvalSuite == "" {
		return ""
	}
	return strings.TrimSpace(p.EvalFramework + " " + p.EvalSuite)
}

// ArmOfJob returns the arm that a job measures.
func ArmOfJob(j *job.Job) Arm { return ArmOf(j.Config, j.Point, j.Variant) }

// ArmOfResult returns the arm that a result measured.
func ArmOfResult(r *job.Result) Arm { return ArmOf(r.Config, r.Point, r.Variant) }

// variantKey is the same for the same values, whatever the order of a grid's axes.
func variantKey(v job.Variant) string {
	values := make([]string, len(v))
	for i, varied := range v {
		values[i] = fmt.Sprintf("%q=%q", varied.Name, varied.Value)
	}
	slices.Sort(values)
	return strings.Join(values, " ")
}

// settingsOf returns the launcher's variables of all of a point's workers, and what else its config tells the launcher.
// A launcher sees one environment, so the side that sets a variable does not matter.
func settingsOf(p job.Point) map[string]string {
	settings := map[string]string{}
	for _, side := range []*job.Workers{p.Prefill, p.Decode} {
		if side == nil {
			continue
		}
		for _, text := range side.Settings {
			name, value, _ := strings.Cut(text, "=")
			settings[name] = value
		}
	}
	if p.SrtRecipe != "" {
		settings["srt-recipe"] = p.SrtRecipe
	}
	if p.Power {
		settings["power"] = "measured"
	}
	if p.RequirePower {
		settings["require-power"] = "true"
	}
	return settings
}

func componentName(c *job.Component) string {
	if c == nil {
		return "none"
	}
	return strings.TrimSpace(c.Name + " " + c.Version)
}

// A point is equal for the repeats of one job.
type point struct {
	Arm
	level float64
}

func pointOfJob(j *job.Job) point       { return point{ArmOfJob(j), j.Point.Level().Value} }
func pointOfResult(r *job.Result) point { return point{ArmOfResult(r), r.Point.Level().Value} }

// anySetup is equal for a point and all that edits have made of it, and so for its siblings too.
func (p point) anySetup() point {
	p.setup = setup{}
	return p
}

// anyConfig is equal for the same point under another config's key.
func (p point) anyConfig() point {
	p.Config = ""
	return p
}

// anyVariant is equal for the cells of a grid and for the point as its config has it.
func (p point) anyVariant() point {
	p.variant = ""
	return p
}

// GroupBy splits items into those with the same key, in the order in which the keys first appear.
func GroupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	indexes := map[K]int{}
	for _, item := range items {
		k := key(item)
		index, seen := indexes[k]
		if !seen {
			index = len(groups)
			indexes[k] = index
			groups = append(groups, nil)
		}
		groups[index] = append(groups[index], item)
	}
	return groups
}
