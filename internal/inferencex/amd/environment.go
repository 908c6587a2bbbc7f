package amd

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpusweep/configs"
	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// layers is one framework's part of configs/multi-node/amd.yaml.
type layers struct {
	// Host applies to every process of a host, and the others to the processes of a role.
	Host    []layer `yaml:"host"`
	Prefill []layer `yaml:"prefill"`
	Decode  []layer `yaml:"decode"`
	Router  []layer `yaml:"router"`
}

// A layer is a group of variables.
type layer struct {
	When repo.Match `yaml:"when"`
	// Hosts limits the layer to hosts by their names.
	Hosts repo.Globs `yaml:"hosts"`

	// A row's additional settings can replace the values in Container and Defaults.
	// Those in Container are set on the container as a whole.
	Container yamlfile.Map[string] `yaml:"container"`
	Defaults  yamlfile.Map[string] `yaml:"defaults"`
	Env       yamlfile.Map[string] `yaml:"env"`
	Blank     []string             `yaml:"blank"`
	Unset     []string             `yaml:"unset"`
	// Prepend goes in front of what the image has.
	Prepend yamlfile.Map[string] `yaml:"prepend"`
}

var table = sync.OnceValue(func() yamlfile.Map[layers] {
	return yamlfile.MustDecode[yamlfile.Map[layers]](yamlfile.File{Name: "amd.yaml", Content: configs.AMD})
})

func layersOf(p job.Point) layers {
	found, _ := table().Get(p.Framework)
	return found
}

// checkSettings refuses a row's settings that would change what the scripts launch, but are not read here.
func checkSettings(p job.Point) error {
	// The agent's own client replaces the one that CLIENT_IMAGE is for, and the scheduler chooses the hosts.
	known := []string{"PREFILL_NODES", "DECODE_NODES", "DECODE_MTP_SIZE", "CLIENT_IMAGE", "NODE_LIST"}
	for _, l := range layersOf(p).Host {
		if l.When.Matches(p) {
			known = slices.Concat(known, l.Container.Keys(), l.Defaults.Keys())
		}
	}
	for _, setting := range repo.Settings(p) {
		if name, _, _ := strings.Cut(setting, "="); !slices.Contains(known, name) {
			return fmt.Errorf("the additional setting %s is not supported for this row; it can have %s",
				name, strings.Join(known, ", "))
		}
	}
	return nil
}

// An environment is the variables of one host, or of one of its processes.
type environment struct {
	point job.Point
	host  plan.Host
	// facts are what layers can refer to besides variables.
	facts map[string]string

	variables map[string]string
	// container holds those of the variables that the whole container starts with.
	container map[string]string
	prepend   map[string]string
}

// hostEnvironment returns the variables that all of a member's processes get.
func (r *reading) hostEnvironment(member int) *environment {
	host := r.spec.Hosts[member]
	env := &environment{
		point: r.point,
		host:  host,
		facts: map[string]string{
			"RDMA_DEVICES": plan.Literal(strings.Join(host.RDMA, ",")),
			"INTERFACE":    plan.Literal(host.Interface),
			"HEAD_ADDRESS": r.spec.Hosts[0].Address,
		},
		variables: map[string]string{},
		container: map[string]string{},
		prepend:   map[string]string{},
	}
	env.apply(layersOf(r.point).Host)
	return env
}

func (e *environment) apply(layers []layer) {
	for _, l := range layers {
		if !l.When.Matches(e.point) || !l.Hosts.Match(e.host.Name) {
			continue
		}
		for _, entry := range slices.Concat(l.Container, l.Defaults) {
			e.expand(entry.Key, entry.Value)
			e.variables[entry.Key] = cmp.Or(plan.Literal(e.point.Setting(entry.Key)), e.variables[entry.Key])
		}
		for _, name := range l.Container.Keys() {
			e.container[name] = e.variables[name]
		}
		for _, entry := range l.Env {
			e.expand(entry.Key, entry.Value)
		}
		for _, name := range l.Blank {
			e.variables[name] = ""
		}
		for _, name := range l.Unset {
			delete(e.variables, name)
		}
		for _, entry := range l.Prepend {
			e.prepend[entry.Key] = entry.Value
		}
	}
}

// expand sets a variable to a text with its references filled in, unless one of them is unset.
func (e *environment) expand(name, text string) {
	complete := true
	value := os.Expand(text, func(reference string) string {
		if fact, ok := e.facts[reference]; ok {
			return fact
		}
		variable, ok := e.variables[reference]
		complete = complete && ok
		return variable
	})
	if complete {
		e.variables[name] = value
	}
}

// with returns a copy of the environment with more layers applied.
func (e *environment) with(layers []layer) *environment {
	more := *e
	more.variables = maps.Clone(e.variables)
	more.apply(layers)
	return &more
}

// number returns a variable that the table gives a whole number.
func (e *environment) number(name string) int {
	n, _ := strconv.Atoi(e.variables[name]) // a row cannot replace such a variable
	return n
}

func (e *environment) setNumber(name string, n int) { e.variables[name] = strconv.Itoa(n) }

// ofProcess returns the variables that differ from the container's.
func (e *environment) ofProcess() map[string]string {
	own := maps.Clone(e.variables)
	maps.DeleteFunc(own, func(name, value string) bool {
		inherited, ok := e.container[name]
		return ok && inherited == value
	})
	return own
}
