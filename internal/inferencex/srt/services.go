package srt

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/launch/layout"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// A service is a process that runs beside the workers.
type service struct {
	yamlfile.Source
	Name      string               `yaml:"name,required"`
	Type      string               `yaml:"type"`
	Enabled   *bool                `yaml:"enabled"`
	Command   []string             `yaml:"command"`
	Args      []string             `yaml:"args"`
	Env       yamlfile.Map[string] `yaml:"env"`
	Preamble  string               `yaml:"preamble"`
	Discovers *bool                `yaml:"inherit_discovery_env"`
	Place     placement            `yaml:"placement"`
	Start     string               `yaml:"start"`
	Readiness struct {
		Port int `yaml:"port"`
		TCP  struct {
			Port int `yaml:"port,required"`
		} `yaml:"tcp"`
		HTTP struct {
			Port int    `yaml:"port,required"`
			Path string `yaml:"path"`
		} `yaml:"http"`
		Timeout int `yaml:"timeout_seconds"`
	} `yaml:"readiness"`
	Options struct {
		PayloadMiB  int      `yaml:"max_payload_mb"`
		StoreConfig settings `yaml:"store_config"`
	} `yaml:"options"`
}

var (
	serviceName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)
	// takenName matches what a launch calls its other processes.
	takenName = regexp.MustCompile(`^(agg|prefill|decode|frontend|proxy|etcd|nats|mooncake-master)(-\d.*)?$`)
)

// addServices adds the services that the recipe lists or implies.
func (r *reading) addServices(topology *layout.Topology) {
	if store := r.Backend.Mooncake; store != nil {
		topology.Mooncake = &layout.Mooncake{
			Env: environment(store.Env, &r.problems), Config: store.Config.mapping().object(),
			MasterArgs: literals(store.MasterArgs),
		}
	}
	services := slices.Clone(r.Services)
	isLMCache := func(s service) bool { return s.Type == layout.LMCacheServer || s.Name == layout.LMCacheServer }
	if slices.ContainsFunc(topology.Roles, func(role layout.Role) bool { return role.Connector == layout.LMCacheMP }) &&
		!slices.ContainsFunc(services, isLMCache) {
		services = append(services, service{Name: layout.LMCacheServer, Type: layout.LMCacheServer})
	}
	earliness := map[string]int{"infra": 1} // the layout keeps the other two phases apart
	slices.SortStableFunc(services, func(a, b service) int { return earliness[b.Start] - earliness[a.Start] })

	named := map[string]bool{}
	for _, s := range services {
		if named[s.Name] {
			r.problems.Addf(s.At("name"), "two services have the name %q", s.Name)
		}
		named[s.Name] = true
		switch {
		case strings.HasSuffix(s.Type, "-exporter"): // the agent samples its host itself
		case !or(s.Enabled, true):
			if (s.Name == "etcd" || s.Name == "nats" && r.usesNATS()) && topology.Frontend.Kind == layout.Dynamo {
				r.problems.Addf(s.At("enabled"), "Dynamo without %s is not supported", s.Name)
			}
		case s.Type == "etcd" || s.Type == "nats" || s.Type == "mooncake-master":
			r.addInfra(s, topology)
		default:
			topology.Services = append(topology.Services, r.service(s))
		}
	}
}

func (r *recipe) usesNATS() bool {
	return r.Dynamo.RequestPlane == "nats" || r.Dynamo.EventPlane == "nats"
}

// addInfra reads a service whose command the layout writes.
func (r *reading) addInfra(s service, topology *layout.Topology) {
	r.oneOf(s.At("placement"), "the placement", s.Place.Node, "infra", "dedicated")
	topology.DedicatedInfra = topology.DedicatedInfra || s.Place.Node == "dedicated"
	refused := []string{"command", "preamble", "start", "readiness", "args", "env"}
	switch s.Type {
	case "etcd":
		topology.WantsEtcd = true
	case "nats":
		topology.WantsNATS = true
		topology.NATSPayloadMiB = s.Options.PayloadMiB
	default:
		refused = refused[:4]
		topology.Mooncake = &layout.Mooncake{
			MasterArgs: literals(s.Args), MasterEnv: environment(s.Env, &r.problems),
			Config: s.Options.StoreConfig.mapping().object(),
		}
	}
	for _, key := range refused {
		if s.Has(key) {
			r.problems.Addf(s.At(key), "%s is not supported for a service of type %s", key, s.Type)
		}
	}
}

func (r *reading) service(s service) layout.Service {
	r.oneOf(s.At("type"), "the service type", s.Type, "generic", "etcd", "nats", "mooncake-master", layout.LMCacheServer)
	r.oneOf(s.At("start"), "start", s.Start, "infra", "before_workers", "after_frontend")
	r.oneOf(s.At("placement"), "the placement", s.Place.Node,
		"head", "infra", "prefill", "decode", "agg", "workers", "compute", "all")
	ready := s.Readiness
	service := layout.Service{
		Name:      s.Name,
		LMCache:   s.Type == layout.LMCacheServer,
		Command:   literals(s.Command),
		Args:      literals(s.Args),
		Env:       environment(s.Env, &r.problems),
		Preamble:  plan.Literal(s.Preamble),
		Discovers: or(s.Discovers, true),
		Port:      cmp.Or(ready.HTTP.Port, ready.TCP.Port, ready.Port),
		Timeout:   time.Duration(ready.Timeout) * time.Second,
	}
	on, start := layout.OnHead, "after_frontend"
	if service.LMCache {
		on, start = layout.OnWorkers, "before_workers"
	}
	service.On = cmp.Or(layout.Placement(strings.Replace(s.Place.Node, "compute", "workers", 1)), on)
	service.AfterFrontend = cmp.Or(s.Start, start) == "after_frontend"
	if ready.HTTP.Port != 0 {
		service.Path = plan.Literal(cmp.Or(ready.HTTP.Path, "/health"))
	}
	r.spec.FixedPorts = append(r.spec.FixedPorts, service.Port)

	switch {
	case !serviceName.MatchString(s.Name) || takenName.MatchString(s.Name):
		r.problems.Addf(s.At("name"), "a service's name is a plain word that no other process has, not %.80q", s.Name)
	case s.Has("options"):
		r.problems.Addf(s.At("options"), "options are for the types nats and mooncake-master")
	case len(s.Command) == 0 && cmp.Or(s.Type, "generic") == "generic":
		r.problems.Addf(s.Pos, "the service %s needs a command", s.Name)
	case service.Port < 0 || service.Port > 65535 || ready.Timeout < 0 || service.Path != "" && service.Path[0] != '/':
		r.problems.Addf(s.At("readiness"), "readiness has a port up to 65535, a path from /, and a timeout above 0")
	}
	return service
}

func literals(words []string) (protected []string) {
	for _, word := range words {
		protected = append(protected, plan.Literal(word))
	}
	return protected
}
