// Package recipes reads our own recipe language, and turns a point, a recipe and a node's facts into a launch.
//
// A recipe says what is particular to one model on one GPU type. What launch
// scripts keep getting wrong is done here instead, once: parallelism flags,
// acceptance lengths, memory units, sidecars and ports.
package recipes

import (
	"cmp"
	"time"

	"github.com/expr-lang/expr/vm"

	"gpusweep/internal/yamlfile"
)

// A Recipe is one recipe file. A Library hands it out checked and compiled.
type Recipe struct {
	// Name is the file's name, without its directory and ".yaml".
	Name string

	source  yamlfile.File
	file    recipeFile
	library *Library
	// compiled compiles the recipe when it is first called, and returns what is wrong with it.
	compiled func() yamlfile.Problems

	// The rest is filled in by compiling.
	engine   *engineEntry
	parts    []*fragment            // the fragments that it uses, then itself
	sources  []yamlfile.File        // its own file, then those of its fragments
	curves   []curve                // those that it names
	patches  []string               // the files that it names, under any condition
	programs map[string]*vm.Program // by expression text
	reads    map[string]bool        // the names that its expressions read
	builtIns []string               // those of them that are built in
}

type recipeFile struct {
	fragment
	// A recipe without a Match is used only when it is asked for by name.
	Match   *match   `yaml:"match"`
	Use     []value  `yaml:"use"`
	Engine  string   `yaml:"engine"`
	Command []value  `yaml:"command"`
	Timeout timeouts `yaml:"timeouts"`
	roleKeys
}

// A fragment is the part of a recipe that can be shared.
type fragment struct {
	yamlfile.Source
	Vars yamlfile.Map[value] `yaml:"vars"`
	layer
	Offload yamlfile.Map[offload] `yaml:"offload"`
	Eval    *evaluation           `yaml:"eval"`
	// Waive turns lint rules off, each with its reason.
	Waive yamlfile.Map[string] `yaml:"waive"`
}

// A layer is a group of settings. Later layers override earlier ones.
type layer struct {
	Require []guard `yaml:"require"`
	Needs   *needs  `yaml:"needs"`
	// DCP launches with another size than the config says. The result is labelled with this one.
	DCP         *value              `yaml:"dcp"`
	Env         yamlfile.Map[value] `yaml:"env"`
	Unset       []string            `yaml:"unset"`
	Flags       yamlfile.Map[value] `yaml:"flags"`
	Files       yamlfile.Map[value] `yaml:"files"`
	Speculation *speculation        `yaml:"speculation"`
	Patches     []value             `yaml:"patches"`
	Install     []install           `yaml:"install"`
	Imports     []string            `yaml:"imports"`
	Load        *loadSection        `yaml:"load"`
	When        []conditional       `yaml:"when"`
}

// A conditional is a layer that applies to only some points.
type conditional struct {
	If condition `yaml:"if,required"`
	layer
	Else *layer `yaml:"else"`
}

// A guard refuses the points that a recipe cannot serve.
type guard struct {
	That    condition `yaml:"that,required"`
	Because string    `yaml:"because,required"`
}

// An install is packages for pip, or a repository to build.
type install struct {
	yamlfile.Source
	Pip     []value   `yaml:"pip"`
	Options []value   `yaml:"options"`
	Git     string    `yaml:"git"`
	Ref     *value    `yaml:"ref"`
	Build   [][]value `yaml:"build"`
	// Unless skips the install if the image can already import a module.
	Unless string `yaml:"unless-import"`
}

// A loadSection is what a recipe says of the workload.
type loadSection struct {
	Corpus     *value `yaml:"corpus"`
	MaxContext *value `yaml:"max-context"`
	Chat       bool   `yaml:"chat-template"`
}

// override takes over what a later layer says.
func (l *loadSection) override(later *loadSection) {
	l.Corpus = cmp.Or(later.Corpus, l.Corpus)
	l.MaxContext = cmp.Or(later.MaxContext, l.MaxContext)
	l.Chat = l.Chat || later.Chat
}

type needs struct {
	GPUs *int `yaml:"gpus"`
	RDMA bool `yaml:"rdma"`
}

type timeouts struct {
	Ready time.Duration `yaml:"ready"`
	Stall time.Duration `yaml:"stall"`
}

// Defaults for what a recipe does not say.
const (
	// A trillion-parameter model loads and compiles in 20 to 40 minutes.
	defaultReadyTimeout = time.Hour
	// Prefilling a million tokens, or compiling a kernel mid-run, takes minutes.
	defaultStallTimeout = 10 * time.Minute
	buildTimeout        = 2 * time.Hour
	stepTimeout         = 30 * time.Minute
	sidecarTimeout      = 10 * time.Minute

	// AgentX measures for an hour, after this many warm-up requests per lane.
	officialDuration = 3600
	officialWarmup   = 10
	// defaultCorpus has the requests above 256,000 tokens removed, so it fits
	// every current model.
	defaultCorpus = "semianalysisai/cc-traces-weka-062126-256k"
)
