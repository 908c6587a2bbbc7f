// Package inferencex expands InferenceX's master and runners files into points.
package inferencex

import (
	"strings"

	"gpusweep/internal/yamlfile"
)

// A Catalog is a valid set of configs and the runners that they refer to.
type Catalog struct {
	// Warnings name the older spellings that were accepted.
	Warnings yamlfile.Problems

	configs     yamlfile.Map[config]
	indexes     map[string]int // into configs, by key
	runners     *runners
	runnersFile string
}

// Load reads master files, merged in order, and a runners file. Its error is a
// yamlfile.Problems holding everything that is wrong with any of them.
func Load(masters []yamlfile.File, runnersFile yamlfile.File) (*Catalog, error) {
	var check checker
	// Every file is parsed before any is decoded, so that files which are too large together are refused quickly.
	var reader yamlfile.Reader
	var documents []*yamlfile.Document
	for _, file := range masters {
		document, problems := reader.Parse(file)
		check.problems.Merge(problems)
		if reader.Exhausted() {
			return nil, check.problems.Err()
		}
		if document != nil {
			documents = append(documents, document)
		}
	}

	catalog := &Catalog{indexes: map[string]int{}, runnersFile: runnersFile.Name}
	for _, document := range documents {
		var configs yamlfile.Map[config]
		check.problems.Merge(document.Decode(&configs))
		if len(catalog.configs)+len(configs) > maxConfigs {
			pos := configs[maxConfigs-len(catalog.configs)].Pos
			return nil, pos.Errorf("the master files have more than %d configs together", maxConfigs)
		}
		for _, entry := range configs {
			catalog.add(entry, &check)
		}
	}

	var problems yamlfile.Problems
	catalog.runners, problems = readRunners(runnersFile)
	if problems == nil {
		check.runners(catalog.runners, runnersFile.Name)
	}
	check.problems.Merge(problems)
	if err := check.problems.Err(); err != nil {
		return nil, err
	}
	catalog.Warnings = check.warnings
	return catalog, nil
}

func (c *Catalog) add(entry yamlfile.Entry[config], check *checker) {
	if first, defined := c.indexes[entry.Key]; defined {
		check.problems.Addf(entry.Pos, "config %q is already defined at %s", entry.Key, c.configs[first].Pos)
	}
	check.name(entry.Pos, "config key", entry.Key)
	check.that(!strings.Contains(entry.Key, "*"), entry.Pos, "config key %q may not contain *", entry.Key)
	check.config(&entry.Value)
	c.indexes[entry.Key] = len(c.configs)
	c.configs = append(c.configs, entry)
}

// CheckRunners warns of the rows' runners that the runners file does not list.
// That is allowed, but a misspelt label would wait for ever.
func (c *Catalog) CheckRunners(rows []Row) yamlfile.Problems {
	labels := c.runners.labels.Keys()
	known := map[string]bool{}
	for _, label := range labels {
		known[label] = true
	}
	var warnings yamlfile.Problems
	checked := map[string]bool{}
	for i := range rows {
		key := rows[i].Config
		if checked[key] || warnings.Full() {
			continue
		}
		checked[key] = true
		config := &c.configs[c.indexes[key]].Value
		if !known[config.Runner] {
			warnings.Addf(config.At("runner"), "unknown-runner: %q is not a label in %s%s",
				config.Runner, c.runnersFile, yamlfile.Suggest(config.Runner, labels))
		}
	}
	return warnings
}
