package submission

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/analysis"
	"gpusweep/internal/inferencex"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

const (
	maxAxes    = 16
	maxRepeats = request.MaxRepeats
	maxConc    = 1_000_000
)

// configFields would be mistaken for flags of the server, and the results then labelled wrongly.
var configFields = []string{
	"tp", "pp", "ep", "dp-attn", "dcp-size", "pcp-size", "isl", "osl", "model", "precision", "framework", "runner",
	"spec-decoding", "kv-offloading", "duration", "recipe",
}

// plainName is the name of an axis without the dashes of a flag.
func plainName(name string) string { return strings.TrimPrefix(name, "--") }

// checkGrid checks the axes and the repeats.
func (o options) checkGrid() yamlfile.Problems {
	var problems yamlfile.Problems
	if o.Repeat < 0 || o.Repeat > maxRepeats {
		problems.Notef("--repeat is from 1 to %d", maxRepeats)
	}
	if o.Repeat > 1 && o.Reuse {
		problems.Notef("--repeat measures each point anew, so it cannot go with --reuse")
	}
	if len(o.Vary) > maxAxes {
		problems.Notef("--vary is over the limit of %d names", maxAxes)
		return problems
	}
	varied := map[string]bool{}
	for _, axis := range o.Vary {
		name := plainName(axis.Name)
		if varied[name] {
			problems.Notef("--vary names %.40q twice; list its values once, with commas", name)
		}
		varied[name] = true
		if err := o.checkAxis(name, axis.Values); err != nil {
			problems.Notef("--vary %.40q: %v", name, err)
		}
	}
	return problems
}

func (o options) checkAxis(name string, values []string) error {
	variable, isVariable := strings.CutPrefix(name, job.VariedEnvPrefix)
	_, inEnv := o.Env[variable]
	_, inFlags := o.Flags[name]
	_, inDashedFlags := o.Flags["--"+name]
	switch {
	case name == "" || len(name) > inferencex.MaxNameBytes || strings.ContainsAny(name, "= \t\r\n\x00"):
		return fmt.Errorf("expected a flag of the server, %sNAME, %s or %s", job.VariedEnvPrefix, job.VariedImage, job.VariedConc)
	case o.ownCommands && name == "model":
		return errors.New("to compare models, give each a server of its own")
	case !o.ownCommands && slices.Contains(configFields, name):
		return fmt.Errorf("%s is not a flag of the server; "+
			"vary the engine's own flag, such as tensor-parallel-size, or give each value a search-space entry", name)
	case isVariable && inEnv, inFlags, inDashedFlags, name == job.VariedImage && o.Image != "":
		return fmt.Errorf("%s is also given one value, by --flag, --env or --image", name)
	case len(values) == 0:
		return fmt.Errorf("%s has no values", name)
	}
	listed := map[string]bool{}
	for _, value := range values {
		if err := checkValue(name, value); err != nil {
			return err
		}
		if listed[value] {
			return fmt.Errorf("the value %.40q is listed twice", value)
		}
		listed[value] = true
	}
	return nil
}

func checkValue(name, value string) error {
	const maxValueBytes = 4096
	switch {
	case len(value) > maxValueBytes || name == job.VariedImage && len(value) > inferencex.MaxReferenceBytes:
		return fmt.Errorf("the value %.40q is too long", value)
	case strings.ContainsAny(value, "\r\n\x00"):
		return fmt.Errorf("the value %.40q is not one line of text", value)
	case value == "" && !strings.HasPrefix(name, job.VariedEnvPrefix):
		return fmt.Errorf("%s has an empty value", name)
	case name == job.VariedConc:
		conc, err := strconv.Atoi(value)
		if err != nil || conc < 1 || conc > maxConc {
			return fmt.Errorf("%.40q is not a whole number from 1 to %d", value, maxConc)
		}
	}
	return nil
}

// variants returns every combination of the axes but conc. Without axes, that is the one empty variant.
// It fails if those would make too many jobs of some points.
func (o options) variants(points int) ([]job.Variant, error) {
	axes := o.Vary
	if o.Search.Bisect != nil { // so that every image is checked now, though few will run
		axes = []request.Axis{{Name: job.VariedImage, Values: o.Search.Bisect.Images}}
	}
