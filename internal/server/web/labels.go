package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

// An armKey is the same for the points of one sweep that differ only in concurrency.
type armKey struct {
	sweep  job.SweepID
	ladder string
}

// An arm is what there is to say about the points of one armKey.
type arm struct {
	armKey
	config, recipe, hash string
	point                job.Point
	variant              job.Variant
}

func armOfResult(r *job.Result) arm {
	key := armKey{sweep: r.Sweep, ladder: r.Ladder()}
	return arm{armKey: key, config: r.Config, recipe: r.Recipe, hash: r.Arm, point: r.Point, variant: r.Variant}
}

func armOfJob(j *job.Job) arm {
	key := armKey{sweep: j.Sweep, ladder: j.Ladder()}
	return arm{armKey: key, config: j.Config, recipe: j.Recipe, hash: j.Arm, point: j.Point, variant: j.Variant}
}

// A property describes one aspect of an arm in a word or two.
type property func(*arm) string

// mainProperties appear in every label as soon as any two arms differ in them.
var mainProperties = []property{
	func(a *arm) string { return modelOf(a.point) },
	func(a *arm) string { return a.point.GPUType() },
	func(a *arm) string { return a.point.Framework },
	func(a *arm) string { return a.point.Precision },
}

// tieBreakers are tried in order, and appear only in the labels that they tell apart.
var tieBreakers = []property{
	func(a *arm) string { return a.sweep.String() },
	func(a *arm) string { return lastSegment(a.point.Model) },
	func(a *arm) string { return strings.TrimPrefix(a.point.Runner, "cluster:") },
	func(a *arm) string { return lastSegment(a.point.Image) },
	func(a *arm) string { return componentName(a.point.Router) },
	func(a *arm) string { return a.config },
	func(a *arm) string { return a.recipe },
	func(a *arm) string { return componentName(a.point.Backend) },
	func(a *arm) string { return fmt.Sprintf("%d GB", a.point.DRAMGB) },
	func(a *arm) string { return fmt.Sprintf("#%.6s", a.hash) },
}

// armLabels holds a short name for each of some arms, which no other of them has.
type armLabels map[armKey]string

// OfResult returns the label of a result's arm.
func (l armLabels) OfResult(r job.Result) string { return l[armOfResult(&r).armKey] }

// OfJob returns the label of a job's arm.
func (l armLabels) OfJob(j job.Job) string { return l[armOfJob(&j).armKey] }

// labelsOf names the arms of some results and jobs by their shape and by whatever else they differ in.
func labelsOf(results []job.Result, jobs []job.Job) armLabels {
	arms := distinctArms(results, jobs)
	varying := slices.DeleteFunc(slices.Clone(mainProperties), func(p property) bool { return !differ(arms, p) })
	labels := armLabels{}
	for _, a := range arms {
		var words []string
		for _, describe := range varying {
			words = append(words, describe(a))
		}
		words = append(words, baseLabel(a))
		labels[a.armKey] = strings.Join(words, " ")
	}
	for _, describe := range tieBreakers {
		labels.breakTies(arms, describe)
	}
	return labels
}

// baseLabel is what every label has: the arm's shape, its kind of speculation and its values of what its sweep varies.
func baseLabel(a *arm) string {
	words := []string{a.point.Shape()}
	if a.point.Speculates() {
		words = append(words, a.point.SpecDecoding)
	}
	if len(a.variant) > 0 {
		words = append(words, a.variant.String())
	}
	return strings.Join(words, " ")
}

func distinctArms(results []job.Result, jobs []job.Job) []*arm {
	var arms []*arm
	seen := map[armKey]bool{}
	add := func(a arm) {
		if !seen[a.armKey] {
			seen[a.armKey] = true
			arms = append(arms, new(a))
		}
	}
	for i := range results {
		add(armOfResult(&results[i]))
	}
	for i := range jobs {
		add(armOfJob(&jobs[i]))
	}
	return arms
}

// breakTies adds a property to the labels that are equal, if their arms differ in it.
func (l armLabels) breakTies(arms []*arm, describe property) {
	ties := map[string][]*arm{}
	for _, a := range arms {
		label := l[a.armKey]
		ties[label] = append(ties[label], a)
	}
	for label, tied := range ties {
		if !differ(tied, describe) {
			continue
		}
		for _, a := range tied {
			l[a.armKey] = strings.TrimSpace(label + " " + describe(a))
		}
	}
}

func differ(arms []*arm, describe property) bool {
	return slices.ContainsFunc(arms, func(a *arm) bool { return describe(a) != describe(arms[0]) })
}

// modelOf names a point's model. Checkpoints of one model in several precisions share their prefix.
func modelOf(p job.Point) string { return cmp.Or(p.ModelPrefix, p.Model) }

func lastSegment(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

func componentName(c *job.Component) string {
	if c == nil {
		return ""
	}
	return strings.TrimSpace(c.Name + " " + c.Version)
}
