package sweep

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"gpusweep/internal/yamlfile"
)

// A Selection picks rows from a catalog. Options combine with AND, and the
// values of one option with OR. The names are those of InferenceX's generator.
type Selection struct {
	ConfigKeys    []string `json:"config-keys,omitempty" doc:"Keys or shell globs, in order; none selects every config"`
	ModelPrefixes []string `json:"model-prefix,omitempty" doc:"Prefixes of the config key"`
	Precisions    []string `json:"precision,omitempty"`
	Frameworks    []string `json:"framework,omitempty"`
	RunnerTypes   []string `json:"runner-type,omitempty"`
	NodeFilter    string   `json:"runner-node-filter,omitempty"`
	SingleNode    bool     `json:"single-node,omitempty"`
	MultiNode     bool     `json:"multi-node,omitempty"`

	Scenarios []string `json:"scenario-type,omitempty"`
	SeqLens   []string `json:"seq-lens,omitempty"`

	Concs    []int `json:"conc,omitempty"`
	MinConc  *int  `json:"min-conc,omitempty"`
	MaxConc  *int  `json:"max-conc,omitempty"`
	StepSize *int  `json:"step-size,omitempty"`
	MaxTP    *int  `json:"max-tp,omitempty"`
	MaxEP    *int  `json:"max-ep,omitempty"`
	Trim     bool  `json:"trim-conc,omitempty" doc:"Keep only the lowest concurrency of each arm"`

	NoEvals   bool `json:"no-evals,omitempty"`
	EvalsOnly bool `json:"evals-only,omitempty"`
	AllEvals  bool `json:"all-evals,omitempty"`
}

// Validate checks the options against each other.
func (s Selection) Validate() error {
	var k checker
	var nowhere yamlfile.Pos
	k.that(!s.NoEvals || !s.EvalsOnly && !s.AllEvals, nowhere, "no-evals excludes evals-only and all-evals")
	k.that(s.StepSize == nil || *s.StepSize > 1 && *s.StepSize < 1<<31, nowhere, "step-size must be greater than 1 and below 2^31")
	k.that(s.MinConc == nil || s.MaxConc == nil || *s.MinConc <= *s.MaxConc, nowhere, "min-conc may not exceed max-conc")
	for _, v := range s.Scenarios {
		k.that(v == "fixed-seq-len" || v == "agentic-coding", nowhere, "scenario-type %q is neither fixed-seq-len nor agentic-coding", v)
	}
	for _, v := range s.SeqLens {
		k.that(v == "1k1k" || v == "8k1k", nowhere, "seq-lens %q is neither 1k1k nor 8k1k", v)
	}
	return k.problems.Err()
}

// allows reports whether a list option lets a value through.
func allows[T comparable](option []T, value T) bool {
	return len(option) == 0 || slices.Contains(option, value)
}

// selectConfigs returns the configs to expand, in order.
func (c *Catalog) selectConfigs(s Selection, problems *yamlfile.Problems) yamlfile.Map[config] {
	labels := c.runners.Labels.Keys()
	for _, label := range s.RunnerTypes {
		if !slices.Contains(labels, label) {
			problems.Addf(yamlfile.Pos{File: c.runnersFile}, "runner-type %q is not a label%s", label, yamlfile.Suggest(label, labels))
		}
	}
	configs := slices.Clone(c.configs)
	if len(s.ConfigKeys) > 0 {
		configs = c.named(s.ConfigKeys, problems)
	}
	return slices.DeleteFunc(configs, func(e yamlfile.Entry[config]) bool { return !s.keeps(e.Key, &e.Value) })
}

// named resolves keys and globs; the first mention of a config sets its place.
func (c *Catalog) named(patterns []string, problems *yamlfile.Problems) yamlfile.Map[config] {
	var configs yamlfile.Map[config]
	taken := map[string]bool{}
	for _, pattern := range patterns {
		found := false
		for _, e := range c.configs {
			if !matches(pattern, e.Key) {
				continue
			}
			found = true
			if !taken[e.Key] {
				taken[e.Key] = true
				configs = append(configs, e)
			}
		}
		if !found {
			problems.Addf(yamlfile.Pos{File: c.masterFiles()}, "no config key matches %q%s", pattern, yamlfile.Suggest(pattern, c.configs.Keys()))
		}
	}
	return configs
}

func (c *Catalog) masterFiles() string {
	var names []string
	for _, e := range c.configs {
		names = append(names, e.Pos.File)
	}
	return strings.Join(slices.Compact(names), ", ")
}

func matches(pattern, key string) bool {
	if !strings.ContainsAny(pattern, "*?") {
		return pattern == key
	}
	ok, err := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), key)
	return ok && err == nil
}

func (s Selection) keeps(key string, c *config) bool {
	prefixed := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	return (len(s.ModelPrefixes) == 0 || slices.ContainsFunc(s.ModelPrefixes, prefixed)) &&
		allows(s.Precisions, c.Precision) && allows(s.Frameworks, c.Framework) && allows(s.RunnerTypes, c.Runner) &&
		(s.SingleNode == s.MultiNode || s.MultiNode == c.Multinode)
}

// runnersFor returns the values that a config's rows take as their runner.
func (c *Catalog) runnersFor(label string, s Selection) []string {
	if s.NodeFilter == "" {
		return []string{label}
	}
	candidates, _ := c.runners.Labels.Get(label)
	byKey := len(s.ConfigKeys) > 0
	if byKey {
		candidates = append([]string{label}, candidates...)
	}
	var names []string
	for _, name := range candidates {
		if strings.Contains(name, s.NodeFilter) && (!byKey || !slices.Contains(names, name)) {
			names = append(names, name)
		}
	}
	return names
}

// agenticConcs returns the selected concurrencies of an agentic entry.
func (s Selection) agenticConcs(e *entry) []int {
	return slices.DeleteFunc(s.concs(e), func(n int) bool { return s.tooLow(n) || s.tooHigh(n) || !allows(s.Concs, n) })
}

// fixedConcs does the same for a fixed-length entry, where the bounds move
// values as well as drop them.
func (s Selection) fixedConcs(e *entry, multinode bool) []int {
	if s.MinConc != nil && *s.MinConc <= 0 || s.MaxConc != nil && *s.MaxConc <= 0 {
		return nil
	}
	var concs []int
	if e.ConcList == nil && !multinode {
		if s.tooLow(e.ConcEnd) {
			return nil
		}
		low, high := *cmp.Or(s.MinConc, &e.ConcStart), *cmp.Or(s.MaxConc, &e.ConcEnd)
		concs = s.steps(min(max(e.ConcStart, low), high), min(e.ConcEnd, high))
	} else {
		if concs = slices.DeleteFunc(s.concs(e), s.tooLow); len(concs) == 0 {
			return nil
		}
		if concs = slices.DeleteFunc(concs, s.tooHigh); len(concs) == 0 {
			concs = []int{*s.MaxConc}
		}
	}
	return slices.DeleteFunc(concs, func(n int) bool { return !allows(s.Concs, n) })
}

func (s Selection) tooLow(n int) bool  { return s.MinConc != nil && n < *s.MinConc }
func (s Selection) tooHigh(n int) bool { return s.MaxConc != nil && n > *s.MaxConc }

func (s Selection) concs(e *entry) []int {
	if e.ConcList != nil {
		return slices.Clone(e.ConcList)
	}
	return s.steps(e.ConcStart, e.ConcEnd)
}

// steps multiplies its way from start, and always ends exactly on end.
func (s Selection) steps(start, end int) []int {
	var values []int
	for n := start; n < end; n *= *cmp.Or(s.StepSize, new(2)) {
		values = append(values, n)
	}
	return append(values, end)
}
