package recipes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes/gang"
	"gpusweep/internal/recipes/roles"
	"gpusweep/internal/yamlfile"
)

// gangKeys are the keys of a recipe for multi-node points.
type gangKeys struct {
	Roles    yamlfile.Map[role] `yaml:"roles"`
	Frontend *frontend          `yaml:"frontend"`
	// GPUsPerHost defaults to 4 on GB200 and GB300, and to 8 elsewhere.
	GPUsPerHost int `yaml:"gpus-per-host"`
}

// A role adds to the recipe's own settings for its workers.
type role struct {
	// Workers and GPUs, which is for each worker, default to what the config says.
	Workers *value              `yaml:"workers"`
	GPUs    *value              `yaml:"gpus"`
	Flags   yamlfile.Map[value] `yaml:"flags"`
	Env     yamlfile.Map[value] `yaml:"env"`
}

// A frontend takes a gang's requests.
type frontend struct {
	Kind roles.FrontendKind `yaml:"kind,required"`
	// Replicas puts up to that many behind a proxy.
	Replicas int                 `yaml:"replicas"`
	Flags    yamlfile.Map[value] `yaml:"flags"`
	Env      yamlfile.Map[value] `yaml:"env"`
}

// roleOrder is the order in which roles are placed.
var roleOrder = []job.Role{job.RolePrefill, job.RoleDecode, job.RoleAgg}

// layoutFlags follow from where a worker is placed.
var layoutFlags = []string{
	"--host", "--port", servedNameFlag, "--model", "--model-path", "--disaggregation-mode",
	"--nnodes", "--node-rank", "--master-addr", "--dist-init-addr", "--device-ids",
}

// HasRoles reports whether the recipe is for multi-node points.
func (r *Recipe) HasRoles() bool { return len(r.file.Roles) > 0 }

func (c *compiler) gang() {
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
		if !slices.Contains(roleOrder, job.Role(entry.Key)) {
			c.problems.Addf(entry.Pos, "a role is prefill, decode or agg, not %q", entry.Key)
		}
		for _, flag := range entry.Value.Flags {
			if !strings.HasPrefix(flag.Key, "--") || slices.Contains(layoutFlags, flag.Key) {
				c.problems.Addf(flag.Pos, "%s cannot be set here: write a long flag that the layout does not set",
					flag.Key)
			}
		}
		c.value(entry.Value.Workers)
		c.value(entry.Value.GPUs)
		c.flags(entry.Value.Flags)
		c.environment(entry.Value.Env)
	}
}

// RenderGang renders the servers of a multi-node point for hosts, or for examples if they are nil.
// They serve the whole row, so expressions read its highest concurrency as conc.
func (r *Recipe) RenderGang(p job.Point, hosts []plan.Host) (*gang.Launch, error) {
	if !r.HasRoles() {
		return nil, r.file.Pos.Errorf("the recipe %s has no roles, so it cannot run a multi-node point", r.Name)
	}
	spec := &roles.Spec{
		Engine:       roles.Engine(r.file.Engine),
		Dialect:      roles.DialectNamed(roles.NewestDialect),
		Model:        roles.ModelDir,
		ServedName:   plan.Literal(p.Model),
		GPUsPerHost:  cmp.Or(r.file.GPUsPerHost, gang.GPUsPerHost(p)),
		ReadyTimeout: cmp.Or(r.file.Timeout.Ready, defaultReadyTimeout),
	}
	launch := &gang.Launch{Recipe: r.Name, Point: p, Files: map[string]string{}}
	launch.Load = gang.Load{Requests: gang.DefaultRequests, SessionHeader: roles.SessionHeader}
	for _, name := range roleOrder {
		if err := r.renderRole(name, launch, spec); err != nil {
			return nil, err
		}
	}
	if err := spec.Render(launch, hosts); err != nil {
		return nil, r.file.At("roles").Errorf("%v", err)
	}
	launch.WarnOfLabels(r.file.At("roles"))
	return launch, nil
}

// renderRole adds a role to the spec, if the recipe has it and the point uses it.
func (r *Recipe) renderRole(name job.Role, launch *gang.Launch, spec *roles.Spec) error {
	p := launch.Point
	own, defined := r.file.Roles.Get(string(name))
	if used := (name == job.RoleAgg) == (p.Decode.Count == 0); !used {
		return nil
	}
	if !defined {
		return r.file.At("roles").Errorf("the point has %s workers, and the recipe %s has no such role", name, r.Name)
	}
	side := p.Prefill
	if name == job.RoleDecode {
		side = p.Decode
	}
	point := sideOf(p, side)
	point.Conc = p.MaxConc

	g := r.newRendering(point, node.Facts{}, Tweaks{})
	g.defineVariables()
	g.selectLayers()
	if g.backend != nil {
		g.failf(r.file.At("offload"), "a recipe with roles cannot offload KV")
	}
	drafts := g.resolveSpeculation(g.speculation)
	g.scope.provideDrafting(drafts)
	g.setParallelism()
	g.applyLayers()
	if drafts.tokens > 0 {
		g.engine.speculate(g, drafts)
		launch.Load.Acceptance = drafts.acceptance
	}
	if g.engine == vllmEngine && name != job.RoleAgg {
		g.flags.set("--kv-transfer-config", toDatum(roles.NIXLConnector))
	}
	g.merge(&g.flags, own.Flags)
	g.merge(&g.env, own.Env)
	spec.Roles = append(spec.Roles, roles.Role{
		Name:    name,
		Workers: cmp.Or(g.count(own.Workers), side.Count),
		GPUs:    cmp.Or(g.count(own.GPUs), point.GPUs()),
		Flags:   roleFlags(g.flags),
		Env:     g.env.texts(),
		Unset:   g.unset,
	})
	spec.Frontend = g.frontend()
	g.prepare()
	if g.err != nil {
		return g.err
	}
	share(launch, g.out)
	return nil
}

// setParallelism writes the flags that follow from a worker's sizes. A role's own flags replace them.
func (g *rendering) setParallelism() {
	p := g.point
	setAboveOne := func(flag string, size int) {
		if size > 1 {
			g.flags.set(flag, toDatum(size))
		}
	}
	if g.engine == vllmEngine {
		g.flags.set("--tensor-parallel-size", toDatum(vllmTP(p)))
		setAboveOne("--data-parallel-size", vllmReplicas(p))
		setAboveOne("--pipeline-parallel-size", p.PP)
		setAboveOne("--decode-context-parallel-size", p.DCP)
		setAboveOne("--prefill-context-parallel-size", p.PCP)
		g.flags.set("--enable-expert-parallel", toDatum(p.EP > 1))
		return
	}
	if p.DCP > 1 || p.PCP > 1 {
		g.failf(g.recipe.file.At("engine"), "label-mismatch: SGLang workers cannot have a dcp-size or a pcp-size")
	}
	g.flags.set("--tp-size", toDatum(p.TP))
	setAboveOne("--pp-size", p.PP)
	setAboveOne("--ep-size", p.EP)
	if p.DPAttn {
		g.flags.set("--dp-size", toDatum(p.TP))
		g.flags.set("--enable-dp-attention", toDatum(true))
	}
}

func roleFlags(flags object) roles.Flags {
	var converted roles.Flags
	for _, flag := range flags {
		if words := commandLine(nil, object{flag}); len(words) > 0 {
			converted = append(converted, roles.Flag{Name: strings.TrimLeft(words[0], "-"), Values: words[1:]})
		}
	}
	return converted
}

func (g *rendering) frontend() roles.Frontend {
	own := g.recipe.file.Frontend
	var flags, env object
	g.merge(&flags, own.Flags)
	g.merge(&env, own.Env)
	return roles.Frontend{
		Kind:       own.Kind,
		Args:       commandLine(nil, flags),
		Env:        env.texts(),
		Replicas:   own.Replicas,
		HashHeader: roles.SessionHeader,
	}
}

// share gives every member the downloads, files and installs that one role needs.
func share(launch *gang.Launch, role *Rendered) {
	for _, download := range role.Downloads {
		if !slices.Contains(launch.Downloads, download) {
			launch.Downloads = append(launch.Downloads, download)
		}
	}
	for _, download := range role.EngineDownloads {
		if !slices.Contains(launch.EngineDownloads, download) {
			launch.EngineDownloads = append(launch.EngineDownloads, download)
		}
	}
	for _, step := range role.Prepare {
		if !slices.ContainsFunc(launch.Prepare, func(s plan.Step) bool { return s.Name == step.Name }) {
			launch.Prepare = append(launch.Prepare, step)
		}
	}
	if launch.Patches == nil {
		launch.Patches = map[string]string{}
	}
	maps.Copy(launch.Patches, role.Patches)
	maps.Copy(launch.Files, role.Files)
	launch.RDMA = launch.RDMA || role.Needs.RDMA
	launch.Errors.Merge(role.Errors)
	launch.Warnings.Merge(role.Warnings)
}
