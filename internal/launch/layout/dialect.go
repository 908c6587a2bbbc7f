package layout

import (
	"sync"

	"gpusweep/configs"
	"gpusweep/internal/yamlfile"
)

// A Dialect is how one range of srt-slurm's releases launches a recipe.
type Dialect struct {
	Ports Ports `yaml:"ports,required"`

	// RequestPlane is Dynamo's default transport, and PlaneFlag says whether workers are told it by a flag.
	RequestPlane string `yaml:"request-plane,required"`
	PlaneFlag    bool   `yaml:"plane-flag"`
	// WorkerEnv and FrontendEnv are set under the recipe's own variables.
	WorkerEnv   yamlfile.Map[string] `yaml:"worker-env"`
	FrontendEnv yamlfile.Map[string] `yaml:"frontend-env"`
	// FrontendGetsEnvironment passes the recipe's top-level environment to Dynamo's frontend too.
	FrontendGetsEnvironment bool `yaml:"frontend-gets-environment"`
	// RoutersGetEnvironment passes it to the other frontends.
	RoutersGetEnvironment bool `yaml:"routers-get-environment"`
	// LeanDiscovery starts etcd and NATS only where they are used, names them by address, and gives Dynamo's
	// variables only to workers behind Dynamo.
	LeanDiscovery bool `yaml:"lean-discovery"`
	// MooncakeMaster holds the arguments of mooncake_master that follow its ports.
	MooncakeMaster []string `yaml:"mooncake-master"`

	// BootstrapFlag tells SGLang's prefill workers their bootstrap port behind Dynamo too.
	BootstrapFlag bool `yaml:"bootstrap-flag"`
	// TunesSGLang turns on SGLang's metrics, and turns off its dumps at a crash and its warm-up behind a router.
	TunesSGLang bool `yaml:"tunes-sglang"`
	// RepeatsModelFlags passes a recipe's model-path and served-model-name to SGLang, after the launcher's own.
	RepeatsModelFlags bool `yaml:"repeats-model-flags"`

	// DeviceIDs selects vLLM's GPUs with --device-ids, and not through the environment.
	DeviceIDs bool `yaml:"device-ids"`
	// DPLaunchMode is the default of Topology.DPLaunchMode.
	DPLaunchMode string `yaml:"dp-launch-mode,required"`
	// DPPortsPerProcess gives each data-parallel process a NIXL port of its own, and takes the
	// RPC port from the recipe.
	DPPortsPerProcess bool `yaml:"dp-ports-per-process"`
	// HybridLB has every per_node process take requests. Without it, only the leader does, unless
	// the recipe asks for --data-parallel-hybrid-lb itself.
	HybridLB bool `yaml:"hybrid-lb"`
	// NIXLHost tells vLLM its own address for NIXL's side channel.
	NIXLHost bool `yaml:"nixl-host"`
	// WideUnsetsVLLMPort removes VLLM_PORT again from a worker that spans hosts.
	WideUnsetsVLLMPort bool `yaml:"wide-unsets-vllm-port"`
	// DottedFlagsKeepUnderscores leaves what follows the dot in a vLLM flag such as a_b.c_d as it is.
	DottedFlagsKeepUnderscores bool `yaml:"dotted-flags-keep-underscores"`

	// Numactl honours Topology.BindMemory.
	Numactl bool `yaml:"numactl"`
	// PublishEvents is the default of Topology.PublishEvents.
	PublishEvents bool `yaml:"publish-events"`
}

// Ports are the first ports of each kind. A kind whose port is 0 is not handed out.
type Ports struct {
	System        int `yaml:"system,required"` // Dynamo's health and metrics
	HTTP          int `yaml:"http,required"`
	HTTPStep      int `yaml:"http-step,required"`
	Bootstrap     int `yaml:"bootstrap,required"`
	Rendezvous    int `yaml:"rendezvous,required"`
	NCCL          int `yaml:"nccl"`
	KVEvents      int `yaml:"kv-events,required"`
	NIXL          int `yaml:"nixl,required"`
	DPRPC         int `yaml:"dp-rpc,required"`
	VLLM          int `yaml:"vllm"`
	Torch         int `yaml:"torch"` // TensorRT-LLM's MASTER_PORT
	RouterMetrics int `yaml:"router-metrics"`
}

// Ports that are the same in every dialect.
const (
	publicPort           = 8000
	replicaPort          = 8180
	etcdPort             = 2379
	etcdPeerPort         = 2380
	natsPort             = 4222
	mooncakePort         = 8700
	mooncakeMetadataPort = 8701
	mooncakeMetricsPort  = 8702
	lmcachePort          = 8750
	lmcacheHTTPPort      = 8751
	moriHandshakePort    = 26000
	moriNotifyPort       = 27000
	discoveryPort        = 36367 // where MoRI-IO's workers register with vllm-router
	// vLLM takes further ports upwards from VLLM_PORT, so each process gets a range.
	vllmPortStep = 50
)

// NewestDialect names the last dialect of srt-slurm's schema 1, and Schema2Dialect that of its schema 2.
const (
	NewestDialect  = "main"
	Schema2Dialect = "v2"
)

var dialects = sync.OnceValue(func() yamlfile.Map[*Dialect] {
	return yamlfile.MustDecode[yamlfile.Map[*Dialect]](yamlfile.File{Name: "dialects.yaml", Content: configs.Dialects})
})

// DialectNamed returns a built-in dialect, or nil.
func DialectNamed(name string) *Dialect {
	dialect, _ := dialects().Get(name)
	return dialect
}
