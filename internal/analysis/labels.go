package analysis

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/job"
)

// ArmName names an arm that is shown alone, by its shape, its speculation and its varied values,
// as in "tp8 mtp max-num-seqs=8". Arms that are shown together need [Labels].
func ArmName(p job.Point, v job.Variant) string {
	words := []string{p.Shape()}
	if p.Speculates() {
		words = append(words, p.SpecDecoding)
	}
	for _, varied := range v {
		if !shapeShows(p, varied) {
			words = append(words, varied.Name+"="+varied.Value)
		}
	}
	return strings.Join(words, " ")
}

// shapeShows reports whether a varied value is a parallel size that the point's shape already names.
func shapeShows(p job.Point, varied job.VariedValue) bool {
	name := strings.TrimSuffix(strings.ReplaceAll(strings.TrimLeft(varied.Name, "-"), "_", "-"), "-size")
	return slices.ContainsFunc(p.Roles(), func(role job.RoleWorkers) bool {
		var size int
		switch name {
		case "tp", "tensor-parallel":
			size = role.TP
		case "dp", "data-parallel":
			size = role.DP
		case "pp", "pipeline-parallel":
			size = role.PP
		case "ep", "expert-parallel", "moe-expert-parallel":
			size = role.EP
		case "dcp", "decode-context-parallel":
			size = role.DCP
		case "pcp", "prefill-context-parallel":
			size = role.PCP
		default:
			return false
		}
		return varied.Value == strconv.Itoa(size)
	})
}

// Shown says what a table has in columns of its own, which labels then need not say.
type Shown struct{ Sweep, Model, Config, Image, Variant, Level bool }

// Labels holds a short name for each of some arms, which shows what sets it apart from the others.
type Labels struct {
	shown Shown
	names map[labelKey]string
}

type labelKey struct {
	sweep job.SweepID
	point point
}

// A labelled is an arm whose label is being made.
type labelled struct {
	labelKey
	example job.Point
	// server is the name that a sweep file gave the arm's server.
	server string
	// heading is the model or the config, where the table shows it.
	heading string
	// varied is the varied values, where the table shows them.
	varied string
	label  string
}

// A property describes one aspect of an arm in a word or two.
type property func(*labelled) string

// mainProperties lead every label under a heading, as soon as any two of its arms differ in them.
var mainProperties = []property{
	func(a *labelled) string { return a.server },
	func(a *labelled) string { return a.point.Model },
	func(a *labelled) string { return HardwareOf(a.example) },
	func(a *labelled) string { return a.example.Framework },
	func(a *labelled) string { return a.example.Precision },
}

// tieBreakers are tried in order, and appear only in the labels that they tell apart.
// With the arm's name and its settings, they cover every field of an [Arm].
var tieBreakers = []property{
	func(a *labelled) string { return arrivalsOf(a.example) },
	func(a *labelled) string { return evalOf(a.example) },
	func(a *labelled) string { return a.sweep.String() },
	func(a *labelled) string { return path.Base(a.example.Model) },
	func(a *labelled) string { return strings.TrimPrefix(a.example.Runner, "cluster:") },
	func(a *labelled) string { return path.Base(a.example.Image) },
	func(a *labelled) string { return unlessNone(a.point.setup.router) },
	func(a *labelled) string { return a.point.Config },
	func(a *labelled) string { return unlessNone(a.point.offloadTier) },
	func(a *labelled) string { return unlessNone(a.point.setup.offloadVersion) },
	func(a *labelled) string { return a.example.KVTransfer },
	func(a *labelled) string { return workerHardware(a.example) },
	func(a *labelled) string { return fmt.Sprintf("%d GPUs", a.example.GPUs()) },
	func(a *labelled) string { return fmt.Sprintf("%d GB", a.example.DRAMGB) },
	func(a *labelled) string { return fmt.Sprintf("context %d", a.example.MaxModelLen) },
	func(a *labelled) string { return fmt.Sprintf("%d s", a.example.Duration) },
	func(a *labelled) string { return fmt.Sprintf("%d requests", a.example.Requests) },
	func(a *labelled) string { return a.example.Goodput },
	func(a *labelled) string { return a.example.Endpoint },
	func(a *labelled) string { return a.example.Workload },
	func(a *labelled) string { return shortHash(a.example.WorkloadHash) },
	func(a *labelled) string { return string(a.example.Scenario) },
	func(a *labelled) string { return a.example.Model },
	func(a *labelled) string { return a.example.Runner },
	func(a *labelled) string { return a.example.Image },
}

// NewLabels names the arms of some results and jobs that are shown together.
func NewLabels(results []job.Result, jobs []job.Job, shown Shown) Labels {
	l := Labels{shown: shown, names: map[labelKey]string{}}
	var arms []*labelled
	add := func(key labelKey, p job.Point, v job.Variant, recipe string) {
		if _, seen := l.names[key]; !seen {
			l.names[key] = ""
			arms = append(arms, shown.labelled(key, p, v, recipe))
		}
	}
	for i := range results {
		r := &results[i]
		add(l.key(r.Sweep, pointOfResult(r)), r.Point, r.Variant, r.Recipe)
	}
	for i := range jobs {
		j := &jobs[i]
		add(l.key(j.Sweep, pointOfJob(j)), j.Point, j.Variant, j.Recipe)
	}

	for _, rivals := range GroupBy(arms, func(a *labelled) string { return a.heading }) {
		for _, describe := range slices.Backward(mainProperties) {
			if differ(rivals, describe) {
				for _, a := range rivals {
					if word := describe(a); !slices.Contains(strings.Fields(a.label), word) {
						a.label = strings.TrimSpace(word + " " + a.label)
					}
				}
			}
		}
	}
	for _, tied := range ties(arms) {
		breakTies(tied, slices.Concat(tieBreakers, settingProperties(tied), []property{variantProperty}))
	}
	for _, a := range arms {
		l.names[a.labelKey] = a.label
	}
	return l
}

// OfResult returns the label of a result's arm.
func (l Labels) OfResult(r job.Result) string { return l.names[l.key(r.Sweep, pointOfResult(&r))] }

// OfJob returns the label of a job's arm.
func (l Labels) OfJob(j job.Job) string { return l.names[l.key(j.Sweep, pointOfJob(&j))] }

func (l Labels) key(sweep job.SweepID, p point) labelKey {
	if l.shown.Sweep {
		sweep = 0
	}
	if l.shown.Image {
		p.setup.image = ""
	}
	if !l.shown.Level {
		p.level = 0
	}
	return labelKey{sweep, p}
}

func (s Shown) labelled(key labelKey, p job.Point, v job.Variant, recipe string) *labelled {
	a := &labelled{labelKey: key, example: p}
	if IsNamedServer(recipe) {
		a.server = key.point.Config
	}
	if s.Model {
		a.heading = key.point.Model
	}
	if s.Config {
		a.heading = key.point.Config
	}
	if s.Image {
		a.example.Image = ""
	}
	if s.Variant {
		a.varied, v = key.point.variant, nil
	}
	a.label = ArmName(p, v)
	return a
}

// settingProperties has a property for each of the launcher's variables that any of some arms sets.
// Paths are tried by their last element first.
func settingProperties(arms []*labelled) []property {
	settings := map[string]string{}
	for _, a := range arms {
		maps.Copy(settings, settingsOf(a.example))
	}
	var short, whole []property
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		short = append(short, func(a *labelled) string {
			value := settingsOf(a.example)[name]
			return name + "=" + value[strings.LastIndexByte(value, '/')+1:]
		})
		whole = append(whole, func(a *labelled) string { return name + "=" + settingsOf(a.example)[name] })
	}
	return slices.Concat(short, whole)
}

// variantProperty tells a cell that varies a parallel size from a point that has that size in its config.
func variantProperty(a *labelled) string { return strings.ReplaceAll(a.point.variant, `"`, "") }

// breakTies adds to equal labels each property in which their arms differ, until they are equal no more.
func breakTies(tied []*labelled, properties []property) {
	for i, describe := range properties {
		if !differ(tied, describe) {
			continue
		}
		for _, a := range tied {
			a.label = strings.TrimSpace(a.label + " " + describe(a))
		}
		for _, still := range ties(tied) {
			breakTies(still, properties[i+1:])
		}
		return
	}
}

// ties returns the sets of arms that a reader could not tell apart.
func ties(arms []*labelled) [][]*labelled {
	type row struct {
		heading, varied, label string
		level                  float64
	}
	groups := GroupBy(arms, func(a *labelled) row { return row{a.heading, a.varied, a.label, a.point.level} })
	return slices.DeleteFunc(groups, func(group []*labelled) bool { return len(group) == 1 })
}

func differ(arms []*labelled, describe property) bool {
	return slices.ContainsFunc(arms, func(a *labelled) bool { return describe(a) != describe(arms[0]) })
}

// HardwareOf returns the type of GPU that serves a point, or "endpoint", since an endpoint's pool only sends the load.
func HardwareOf(p job.Point) string {
	if p.Endpoint != "" {
		return "endpoint"
	}
	return p.GPUType()
}

func unlessNone(name string) string {
	if name == "none" {
		return ""
	}
	return name
}

func workerHardware(p job.Point) string {
	var kinds []string
	for _, role := range p.Roles() {
		kinds = append(kinds, role.Hardware)
	}
	return strings.Trim(strings.Join(kinds, "+"), "+")
}
