// Package recipes turns a point, a recipe and a node's facts into a plan.
//
// A recipe says what is particular to one model on one GPU type. What launch
// scripts keep getting wrong is done here instead, once: parallelism flags,
// acceptance lengths, memory units, sidecars and ports.
package recipes

import (
	"time"

	"github.com/expr-lang/expr/vm"

	"gpusweep/internal/yamlfile"
)

// A Recipe is one recipe file, checked and compiled.
type Recipe struct {
	// Name is the file's name without ".yaml".
	Name string

	file     recipeFile
	parts    []*fragment // those it uses, then itself
	library  *Library
	sources  []yamlfile.File
	curves   [][]float64            // those that it names
	programs map[string]*vm.Program // by expression text
	unused   yamlfile.Map[value]    // variables
}

type recipeFile struct {
	fragment
	// A recipe without a Match is used only when it is asked for by name.
	Match   *match   `yaml:"match"`
	Use     []value  `yaml:"use"`
	Engine  string   `yaml:"engine"`
	Command []value  `yaml:"command"`
	Timeout timeouts `yaml:"timeouts"`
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
	Speculation *speculation        `yaml:"speculation"`
	Patches     []value             `yaml:"patches"`
	Install     []install           `yaml:"install"`
	Imports     []string            `yaml:"imports"`
	Load        *load               `yaml:"load"`
	When        []conditional       `yaml:"when"`
}

type conditional struct {
	If condition `yaml:"if,required"`
	layer
	Else *layer `yaml:"else"`
}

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

type load struct {
	Corpus     *value `yaml:"corpus"`
	MaxContext *value `yaml:"max-context"`
	Chat       bool   `yaml:"chat-template"`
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
	// A checkpoint can be 1.5 TB: four hours at 100 MB/s.
	downloadTimeout = 6 * time.Hour
	buildTimeout    = 2 * time.Hour
	stepTimeout     = 30 * time.Minute
	sidecarTimeout  = 10 * time.Minute

	// AgentX measures for an hour, after this many warm-up requests per lane.
	officialDuration, officialWarmup = 3600, 10
	// defaultCorpus has the requests above 256,000 tokens removed, so it fits
	// every current model.
	defaultCorpus = "semianalysisai/cc-traces-weka-062126-256k"
)
