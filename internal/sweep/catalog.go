// Package sweep expands InferenceX's master and runners files into points.
package sweep

import (
	"slices"
	"strings"

	"gpusweep/internal/yamlfile"
)

// A Catalog is a valid set of configs and the runners that they refer to.
type Catalog struct {
	// Warnings name the older spellings that were accepted.
	Warnings yamlfile.Problems

	configs     yamlfile.Map[config]
	runners     runners
	runnersFile string
}

// Load reads master files, merged in order, and a runners file. Its error is a
// yamlfile.Problems holding everything that is wrong with any of them.
func Load(masters []yamlfile.File, runnersFile yamlfile.File) (*Catalog, error) {
	catalog := &Catalog{runnersFile: runnersFile.Name}
	var check checker
	defined := map[string]yamlfile.Pos{}
	for _, file := range masters {
		configs, problems := yamlfile.Decode[yamlfile.Map[config]](file)
		check.problems.Merge(problems)
		for _, c := range configs {
			if first, ok := defined[c.Key]; ok {
				check.problems.Addf(c.Pos, "config %q is already defined at %s", c.Key, first)
			}
			check.that(!strings.Contains(c.Key, "*"), c.Pos, "config key %q may not contain *", c.Key)
			defined[c.Key] = c.Pos
			check.config(&c.Value)
			catalog.configs = append(catalog.configs, c)
		}
	}

	var problems yamlfile.Problems
	if catalog.runners, problems = yamlfile.Decode[runners](runnersFile); problems == nil {
		check.runners(catalog.runners, runnersFile.Name)
	}
	check.problems.Merge(problems)
	if err := check.problems.Err(); err != nil {
		return nil, err
	}
	catalog.Warnings = check.warnings
	return catalog, nil
}

// CheckRunners warns of the rows' runners that the runners file does not list.
// That is allowed, but a misspelt label would wait for ever.
func (c *Catalog) CheckRunners(rows []Row) (warnings yamlfile.Problems) {
	labels := c.runners.Labels.Keys()
	for _, row := range slices.CompactFunc(slices.Clone(rows), func(a, b Row) bool { return a.Config == b.Config }) {
		if config, _ := c.configs.Get(row.Config); !slices.Contains(labels, config.Runner) {
			warnings.Addf(config.At("runner"), "unknown-runner: %q is not a label in %s%s", config.Runner, c.runnersFile, yamlfile.Suggest(config.Runner, labels))
		}
	}
	return warnings
}
