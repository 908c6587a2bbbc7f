package srt

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/job"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/launch/layout"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// role turns one role's part of the recipe into its workers' flags, or their file of settings.
func (r *reading) role(s section, topology *layout.Topology) layout.Role {
	role := layout.Role{
		Name:    s.role,
		Workers: s.workers,
		GPUs:    r.Resources.gpusPerWorker(s.role, topology.GPUsPerHost),
		Env:     environment(*s.env, &r.problems),
	}
	if strings.EqualFold(role.Env["DYN_CONNECTOR"], "kvbm") {
		r.problems.Addf(r.Backend.At(s.key+"_environment"), "DYN_CONNECTOR: kvbm is not supported")
	}
	if topology.Engine == engine.TRTLLM {
		config, err := yaml.Marshal(s.settings.mapping().node)
		if err != nil {
			r.problems.Addf(r.Backend.At("trtllm_config"), "writing the settings of %s: %v", s.key, err)
		}
		role.Config = plan.Literal(string(config))
		return role
	}

	keepsNested := topology.Engine == engine.VLLM && topology.Dialect.DottedFlagsKeepUnderscores
	sorted := slices.Clone(*s.settings)
	slices.SortFunc(sorted, func(a, b yamlfile.Entry[value]) int { return strings.Compare(a.Key, b.Key) })
	for _, entry := range sorted {
		name := strings.ReplaceAll(entry.Key, "_", "-")
		if dot := strings.Index(name, "."); dot >= 0 && keepsNested {
			name = name[:dot] + entry.Key[dot:]
		}
		role.Flags = append(role.Flags, r.flag(name, entry)...)
	}
	if role.Flags.Has("--grpc-mode") && topology.Frontend.Kind == layout.SGLangRouter {
		r.problems.Addf(r.Backend.At("sglang_config"), "grpc-mode is not supported")
	}
	if topology.Engine == engine.VLLM {
		role.KVTransfer = kvTransferConfig(cmp.Or(role.Flags.Value("--connector"), plan.Literal(r.Backend.Connector)))
		role.Flags = role.Flags.Without("--connector")
	}

	events := r.Backend.KVEvents.get(s.key)
	if r.Backend.KVEvents.isTrue() && s.role != job.RoleAgg || events.isTrue() || events.isMapping() {
		role.KVEvents = events.object()
	}
	return role
}

// flag turns a setting into a flag of a name. False and null give none.
func (r *reading) flag(name string, entry yamlfile.Entry[value]) []string {
	words, given, err := entry.Value.words()
	if err != nil {
		r.problems.Addf(entry.Pos, "%s is nested: %v", entry.Key, err)
	}
	if !given {
		return nil
	}
	return append([]string{"--" + plan.Literal(name)}, words...)
}

// kvTransferConfig returns the JSON that a connector's name stands for. Any other text is JSON already.
func kvTransferConfig(connector string) string {
	switch strings.ToLower(connector) {
	case "null", "none":
		return ""
	case "nixl":
		return layout.NIXLConnector
	case "lmcache":
		return `{"kv_connector": "LMCacheConnectorV1", "kv_role": "kv_both"}`
	case "kvbm":
		return `{"kv_connector": "DynamoConnector", "kv_connector_module_path": "kvbm.vllm_integration.connector", ` +
			`"kv_role": "kv_both"}`
	}
	return connector
}
