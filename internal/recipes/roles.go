package recipes

import (
	"cmp"
	"maps"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/launch/layout"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// roleKeys are the keys of a recipe for multi-node points.
type roleKeys struct {
	Roles    yamlfile.Map[roleSection] `yaml:"roles"`
	Frontend *frontend                 `yaml:"frontend"`
	// GPUsPerHost defaults to 4 on GB200 and GB300, and to 8 elsewhere.
	GPUsPerHost int `yaml:"gpus-per-host"`
}

// A roleSection adds to the recipe's own settings for its workers.
type roleSection struct {
	// Workers and GPUs, which is for each worker, default to what the config says.
	Workers *value              `yaml:"workers"`
	GPUs    *value              `yaml:"gpus"`
	Flags   yamlfile.Map[value] `yaml:"flags"`
	Env     yamlfile.Map[value] `yaml:"env"`
}

// A frontend takes a launch's requests.
type frontend struct {
	Kind layout.FrontendKind `yaml:"kind,required"`
	// Replicas puts up to that many behind a proxy.
	Replicas int                 `yaml:"replicas"`
	Flags    yamlfile.Map[value] `yaml:"flags"`
	Env      yamlfile.Map[value] `yaml:"env"`
}

var roleNames = []job.Role{job.RolePrefill, job.RoleDecode, job.RoleAgg}

// setByLayout lists what a role's flags may not set.
var setByLayout = []engine.Setting{engine.Address, engine.Placement, engine.Model}

// HasRoles reports whether the recipe is for multi-node points.
func (r *Recipe) HasRoles() bool { return len(r.file.Roles) > 0 }

func (c *compiler) roles() {
	file := &c.file
	if !c.HasRoles() {
		for _, key := range []string{"frontend", "gpus-per-host"} {
			if file.Has(key) {
				c.problems.Addf(file.At(key), "%s is for a recipe with roles", key)
			}
		}
		return
	}
	if c.engine != vllmEngine && c.engine != sglangEngine {
		c.problems.Addf(file.At("roles"), "a recipe with roles needs the engine vllm or sglang")
	}
	if file.Frontend == nil {
		c.problems.Addf(file.At("roles"), "a recipe with roles needs a frontend, such as {kind: dynamo}")
	} else {
		c.flags(file.Frontend.Flags)
		c.environment(file.Frontend.Env)
	}
	for _, entry := range file.Roles {
		if !slices.Contains(roleNames, job.Role(entry.Key)) {
			c.problems.Addf(entry.Pos, "a role is prefill, decode or agg, not %q", entry.Key)
		}
		for _, flag := range entry.Value.Flags {
			if c.engine.program != nil && slices.Contains(setByLayout, c.engine.program.SettingOf(flag.Key)) {
				c.problems.Addf(flag.Pos, "%s cannot be set here: it follows from where the worker is placed", flag.Key)
			}
		}
		c.value(entry.Value.Workers)
		c.value(entry.Value.GPUs)
		c.flags(entry.Value.Flags)
		c.environment(entry.Value.Env)
	}
}

// readRoles renders the servers of a multi-node point. They serve the whole row, so expressions
// read its highest concurrency as conc.
func (r *Recipe) readRoles(req launch.Request, tweaks request.Tweaks) (*launch.Spec, error) {
	p := req.Point
	topology := &layout.Topology{
		Engine:       r.engine.program,
		Dialect:      layout.DialectNamed(layout.NewestDialect),
		Model:        layout.ModelDir,
		ServedName:   plan.Literal(p.Model),
		GPUsPerHost:  cmp.Or(r.file.GPUsPerHost, launch.GPUsPerHost(p)),
		ReadyTimeout: cmp.Or(r.file.Timeout.Ready, defaultReadyTimeout),
	}
	spec := &launch.Spec{Recipe: r.Name, Pos: r.workersPos(), Point: p, Patches: map[string]string{}}
	spec.Files = map[string]string{}
	spec.Load = launch.Load{Requests: launch.DefaultRequests, SessionHeader: layout.SessionHeader}
	for _, workers := range p.Roles() {
		if err := r.renderRole(workers, spec, topology); err != nil {
			return nil, err
		}
	}
	if err := topology.Render(spec, req); err != nil {
		return nil, spec.Pos.Errorf("%v", err)
	}
	r.AddClient(spec, tweaks)
	return spec, nil
}

// renderRole adds one of the point's roles to the topology.
func (r *Recipe) renderRole(workers job.RoleWorkers, spec *launch.Spec, topology *layout.Topology) error {
	own, defined := r.file.Roles.Get(string(workers.Role))
	if !defined {
		return spec.Pos.Errorf("the point has %s workers, and the recipe %s has no such role", workers.Role, r.Name)
	}
	point := sideOf(spec.Point, &workers.Workers)
	point.Conc = point.MaxConc

	g := r.newRendering(point, node.Facts{}, request.Tweaks{})
	g.defineVariables()
	g.selectLayers()
	if g.backend != nil {
		return r.file.At("offload").Errorf("a recipe with roles cannot offload KV")
	}
	g.configure()
	spec.Load.Acceptance = cmp.Or(g.out.Workload.Acceptance, spec.Load.Acceptance)
	if g.engine == vllmEngine && workers.Role != job.RoleAgg {
		g.flags.set("--kv-transfer-config", toDatum(layout.NIXLConnector))
	}
	g.merge(&g.flags, own.Flags)
	g.merge(&g.env, own.Env)
	flags := engine.Args(g.withSizes(nil))
	for _, flag := range g.flags { // a role's own spelling of a size replaces the one that follows from the point
		flags = g.engine.program.Set(flags, flag.key, flag.value.String())
	}

	env, unset := g.environment()
	topology.Roles = append(topology.Roles, layout.Role{
		Name:    workers.Role,
		Workers: cmp.Or(g.count(own.Workers), workers.Count),
		GPUs:    cmp.Or(g.count(own.GPUs), point.GPUs()),
		Flags:   flags,
		Env:     env,
		Unset:   unset,
	})
	topology.Frontend = g.frontend()
	g.prepare()
	if g.err != nil {
		return g.err
	}
	g.shareWith(spec)
	return nil
}

func (g *rendering) frontend() layout.Frontend {
	own := g.recipe.file.Frontend
	var flags, env object
	g.merge(&flags, own.Flags)
	g.merge(&env, own.Env)
	return layout.Frontend{
		Kind:       own.Kind,
		Args:       commandLine(nil, flags),
		Env:        env.texts(),
		Replicas:   own.Replicas,
		HashHeader: layout.SessionHeader,
	}
}

// shareWith gives every member the downloads, files and installs that one role needs.
func (g *rendering) shareWith(spec *launch.Spec) {
	for _, download := range g.out.Downloads {
		if !slices.Contains(spec.Downloads, download) {
			spec.Downloads = append(spec.Downloads, download)
		}
	}
	for _, download := range g.out.EngineDownloads {
		if !slices.Contains(spec.EngineDownloads, download) {
			spec.EngineDownloads = append(spec.EngineDownloads, download)
		}
	}
	for _, step := range g.out.Prepare {
		if !slices.ContainsFunc(spec.Prepare, func(s plan.Step) bool { return s.Name == step.Name }) {
			spec.Prepare = append(spec.Prepare, step)
		}
	}
	maps.Copy(spec.Patches, g.out.Patches)
	maps.Copy(spec.Files, g.out.Files)
	spec.Needs.RDMA = spec.Needs.RDMA || g.out.Needs.RDMA
	spec.Merge(g.findings)
}
