package analysis

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

// SeriesOf returns the series that a result belongs to. Keys are stored, so a
// change to what they hash needs a migration that has every result filed again.
func SeriesOf(r *job.Result) job.Series {
	// These two marks are about one measurement, and not about how the point was run.
	marks := slices.DeleteFunc(r.Marks(), func(mark string) bool { return mark == "flagged" || mark == "unaccepted" })
	series := job.Series{
		Config: r.Config, Model: cmp.Or(r.Point.ModelPrefix, r.Point.Model), GPU: r.Point.GPUType(),
		Framework: r.Point.Framework, Marks: strings.Join(marks, " "),
	}
	identity := fmt.Appendf(nil, "%q %q %s %q", series.Config, series.Marks, comparisonKey(r.Point), sortedValues(r.Variant))
	series.Key = fmt.Sprintf("%.16x", sha256.Sum256(identity))
	return series
}

// A Step is one result of a series, and how it differs from the one before.
type Step struct {
	*job.Result
	// Throughput is the change in percent. It is nil for a first result, and for an eval.
	Throughput *float64
	// Changes say what was run differently, as in "image a → b".
	Changes []string
}

// Steps orders the results of one series by time. A measurement that was reused
// appears once, and counts as published if any of its copies is.
func Steps(series []job.Result) []Step {
	ordered := slices.Clone(series)
	slices.SortFunc(ordered, func(a, b job.Result) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	var steps []Step
	var previous *job.Result
	for i := range ordered {
		r := &ordered[i]
		if previous != nil && r.ReusedFrom != nil && r.Attempt == previous.Attempt {
			previous.Published = previous.Published || r.Published
			continue
		}
		step := Step{Result: r}
		if previous != nil {
			step.Throughput = percentChange(previous.Summary.ThroughputPerGPU, r.Summary.ThroughputPerGPU)
			step.Changes = changesBetween(previous, r)
		}
		steps = append(steps, step)
		previous = r
	}
	return steps
}

// changesBetween names what is known to differ in how two results of a series were made.
func changesBetween(before, after *job.Result) []string {
	var changes []string
	note := func(what, from, to string) {
		if from != to && from != "" && to != "" {
			changes = append(changes, fmt.Sprintf("%s %s → %s", what, from, to))
		}
	}
	note("image", before.Point.Image, after.Point.Image)
	note("recipe", before.Recipe, after.Recipe)
	note("router", versionOf(before.Point.Router), versionOf(after.Point.Router))
	note("offload", versionOf(before.Point.Backend), versionOf(after.Point.Backend))
	note("driver", string(before.Driver), string(after.Driver))
	if !maps.Equal(before.Patches, after.Patches) {
		changes = append(changes, "patches edited")
	}
	// The arm hashes all of the above too, so it shows an edit only when they are the same.
	if len(changes) == 0 && before.Arm != after.Arm {
		changes = append(changes, "recipe or config edited")
	}
	if before.Point.Image == after.Point.Image { // a tag such as nightly moves
		note("image digest", shortDigest(before.Environment.ImageDigest), shortDigest(after.Environment.ImageDigest))
	}
	note("GPU driver", before.Environment.Driver, after.Environment.Driver)
	return changes
}

func versionOf(c *job.Component) string {
	if c == nil {
		return "none"
	}
	return strings.TrimSpace(c.Name + " " + c.Version)
}

// shortDigest returns the first twelve digits of a digest such as "sha256:…".
func shortDigest(digest string) string {
	return fmt.Sprintf("%.12s", digest[strings.LastIndexByte(digest, ':')+1:])
}

// PointLabel names what sets a result's series apart within its config, apart from its concurrency.
func PointLabel(r *job.Result) string {
	if r.Point.Speculates() {
		return r.ArmLabel() + " " + r.Point.SpecDecoding
	}
	return r.ArmLabel()
}
