package sweep

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// A Change is one entry of perf-changelog.yaml.
type Change struct {
	yamlfile.Source
	ConfigKeys   []string `yaml:"config-keys,required"`
	Description  []string `yaml:"description,required"`
	Link         string   `yaml:"pr-link,required"`
	Scenarios    []string `yaml:"scenario-type"`
	EvalsOnly    bool     `yaml:"evals-only"`
	AllEvals     bool     `yaml:"all-evals"`
	MinPrefillEP int      `yaml:"eval-min-prefill-ep"`
	AppendOnly   bool     `yaml:"append-only"`
}

var bothScenarios = []string{string(job.FixedSeqLen), string(job.Agentic)}

func (k *checker) change(c *Change) {
	k.that(len(c.ConfigKeys) > 0, c.At("config-keys"), "config-keys may not be empty")
	k.that(len(c.Description) > 0, c.At("description"), "description may not be empty")
	k.that(len(c.Scenarios) > 0 || !c.Has("scenario-type"), c.At("scenario-type"), "scenario-type may not be empty; leave it out for both")
	for _, s := range c.Scenarios {
		k.that(slices.Contains(bothScenarios, s), c.At("scenario-type"), "scenario-type %q is neither fixed-seq-len nor agentic-coding", s)
	}
	k.that(c.MinPrefillEP > 0 || !c.Has("eval-min-prefill-ep"), c.At("eval-min-prefill-ep"), "eval-min-prefill-ep must be at least 1")
	k.that(!c.AppendOnly || !c.EvalsOnly && !c.AllEvals && c.MinPrefillEP == 0, c.At("append-only"), "append-only runs no evals, so it excludes the eval fields")
}

// ExpandChanges returns the rows that new changelog entries ask for, within a
// selection. Only append-only entries need base, the catalog before the change.
func (c *Catalog) ExpandChanges(changes []Change, s Selection, base *Catalog) ([]Row, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	x := changeExpansion{catalog: c, within: s, taken: map[claim]bool{}, rows: []Row{}}
	x.within.Trim, x.within.NoEvals, x.within.EvalsOnly, x.within.AllEvals = false, false, false, false
	// The first entry to name a config wins, so the widest evals go first.
	changes = slices.Clone(changes)
	slices.SortStableFunc(changes, func(a, b Change) int { return rank(b.AllEvals) - rank(a.AllEvals) })
	for _, change := range changes {
		keys, throughput, evals := x.resolve(&change), x.within, x.within
		throughput.NoEvals, evals.EvalsOnly, evals.AllEvals = true, true, change.AllEvals || s.AllEvals
		if !change.EvalsOnly && !change.AllEvals && !s.EvalsOnly {
			x.add(&change, keys, throughput)
		}
		if !change.AppendOnly && !s.NoEvals {
			x.add(&change, keys, evals)
		}
	}
	if x.problems == nil && slices.ContainsFunc(changes, func(c Change) bool { return c.AppendOnly }) {
		x.keepAppended(changes, s, base)
	}
	if s.Trim {
		x.rows = trim(x.rows)
	}
	return x.rows, x.problems.Err()
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}

// A claim is one part of a config, which a sweep runs once however many entries name it.
type claim struct {
	config, scenario string
	evals            bool
}

type changeExpansion struct {
	catalog  *Catalog
	within   Selection
	taken    map[claim]bool
	rows     []Row
	problems yamlfile.Problems
}

// resolve returns an entry's config keys. Its only wildcard is *.
func (x *changeExpansion) resolve(c *Change) (keys []string) {
	known := x.catalog.configs.Keys()
	for _, pattern := range c.ConfigKeys {
		glob := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?")), `\*`, ".*") + "$")
		found := slices.DeleteFunc(slices.Clone(known), func(key string) bool { return !glob.MatchString(key) })
		if keys = append(keys, found...); len(found) == 0 {
			x.problems.Addf(c.At("config-keys"), "no config key matches %q%s", pattern, yamlfile.Suggest(pattern, known))
		}
	}
	return keys
}

// add expands what no earlier entry has claimed. Configs that are left with the
// same scenarios are expanded together, since they share their evals.
func (x *changeExpansion) add(c *Change, keys []string, s Selection) {
	var groups []Selection
	for _, key := range keys {
		var left []string
		for _, scenario := range bothScenarios {
			if part := (claim{key, scenario, s.EvalsOnly}); allows(c.Scenarios, scenario) && allows(x.within.Scenarios, scenario) && !x.taken[part] {
				x.taken[part], left = true, append(left, scenario)
			}
		}
		if i := slices.IndexFunc(groups, func(g Selection) bool { return slices.Equal(g.Scenarios, left) }); i >= 0 {
			groups[i].ConfigKeys = append(groups[i].ConfigKeys, key)
		} else if left != nil {
			s.ConfigKeys, s.Scenarios = []string{key}, left
			groups = append(groups, s)
		}
	}
	for _, group := range groups {
		for _, row := range x.expand(x.catalog, group) {
			if !row.EvalOnly {
				row.Fingerprint = row.fingerprint()
			} else if row.Multinode() && cmp.Or(row.Prefill.EP, 1) < c.MinPrefillEP {
				continue
			}
			x.rows = append(x.rows, row)
		}
	}
}

func (x *changeExpansion) expand(c *Catalog, s Selection) []Row {
	rows, err := c.Expand(s)
	x.problems.Merge(yamlfile.ProblemsOf(err))
	return rows
}
