package job

import (
	"cmp"
	"fmt"
	"strings"
)

// Workers describes the prefill side or the decode side of a multi-node point, under InferenceX's
// field names. A point that is not disaggregated keeps its workers on the prefill side, and its
// decode side has a Count of 0.
type Workers struct {
	Count    int      `json:"num-worker" doc:"How many workers this side has"`
	TP       int      `json:"tp" doc:"The tensor-parallel size of each worker"`
	PP       int      `json:"pp" doc:"The pipeline-parallel size of each worker"`
	DCP      int      `json:"dcp-size" doc:"The decode context-parallel size of each worker"`
	PCP      int      `json:"pcp-size" doc:"The prefill context-parallel size of each worker"`
	EP       int      `json:"ep" doc:"The expert-parallel size of each worker"`
	DPAttn   bool     `json:"dp-attn" doc:"Whether attention is data-parallel"`
	DP       int      `json:"dp,omitempty" doc:"How many data-parallel copies of those sizes each worker has, where dp-attn does not say it"`
	Hardware string   `json:"hardware,omitempty" doc:"This side's hardware, where the master file names it"`
	Settings []string `json:"additional-settings,omitempty" doc:"NAME=VALUE strings for the launcher, such as the CONFIG_FILE that names a recipe"`

	WorkerGPUs int `json:"gpus-per-worker,omitempty" doc:"All the GPUs of each worker, where the master file says"`
	DWDP       int `json:"dwdp-size,omitempty" doc:"The distributed-weight data-parallel size of each prefill worker, if above 1"`

	// The fields above are the master file's labels. The recipe decides what runs, and rendering it
	// fills in the two fields below.

	LaunchedGPUs int  `json:"launched-gpus,omitempty" doc:"The GPUs of all these workers, as the recipe launches them"`
	Wide         bool `json:"wide,omitempty" doc:"Each of these workers spans several hosts"`
}

// GPUs is how many GPUs the side has in all, which is what its per-GPU figures are divided by.
// It is the recipe's count once the point has been rendered, and the master file's before that.
func (w *Workers) GPUs() int {
	if w == nil {
		return 0
	}
	return cmp.Or(w.LaunchedGPUs, w.LabelledGPUs())
}

// LabelledGPUs is how many GPUs the master file says that the side has in all.
func (w *Workers) LabelledGPUs() int { return w.Count * w.GPUsEach() }

// GPUsEach is how many GPUs the master file says that each worker has.
func (w *Workers) GPUsEach() int { return cmp.Or(w.WorkerGPUs, w.Sizes().GPUs()*max(w.DWDP, 1)) }

// shape names the side's workers, as in "2xtp8 ep8 dpa".
func (w *Workers) shape() string {
	if w.DWDP > 1 {
		return fmt.Sprintf("%dx%s dwdp%d", w.Count, w.Sizes(), w.DWDP)
	}
	return fmt.Sprintf("%dx%s", w.Count, w.Sizes())
}

// Multinode reports whether the point is described as InferenceX's multi-node rows are, with a prefill
// and a decode side. Its workers may still fit on one host: a job's Needs say how many hosts it takes.
func (p Point) Multinode() bool { return p.Prefill != nil }

// TransfersKV reports whether prefill workers hand their KV cache to separate decode workers.
func (p Point) TransfersKV() bool { return p.Decode.GPUs() > 0 }

// Wide reports whether any worker of the point spans several hosts.
func (p Point) Wide() bool {
	return p.Multinode() && (p.Prefill.Wide || p.Decode != nil && p.Decode.Wide)
}

// Setting returns one of the workers' additional settings, or "". The last value given wins.
func (p Point) Setting(name string) string {
	found := ""
	for _, side := range []*Workers{p.Prefill, p.Decode} {
		if side == nil {
			continue
		}
		for _, setting := range side.Settings {
			if value, ok := strings.CutPrefix(setting, name+"="); ok {
				found = value
			}
		}
	}
	return found
}

// A Role is what a process does in a launch.
type Role string

// The roles. The first three are those of workers, which are the engines that hold GPUs.
const (
	RolePrefill Role = "prefill"
	RoleDecode  Role = "decode"
	RoleAgg     Role = "agg" // one engine does both prefill and decode

	RoleInfra    Role = "infra"           // etcd and NATS, through which Dynamo's processes find each other
	RoleMooncake Role = "mooncake_master" // the index of a Mooncake KV store
	RoleFrontend Role = "frontend"        // takes requests and hands them to workers
	RoleRouter   Role = "router"          // the same, for SGLang's and ATOM's own routers
	RoleSidecar  Role = "sidecar"         // a service that one host's server depends on, such as a KV store
	RoleProxy    Role = "nginx"           // spreads requests over several frontends
)

// IsWorker reports whether processes of the role hold GPUs.
func (r Role) IsWorker() bool { return r == RolePrefill || r == RoleDecode || r == RoleAgg }

// GangNeeds is what a multi-node job requires of its hosts as a group. The rest of the job's Needs
// applies to every member, and its GPUs is the most that any member uses.
type GangNeeds struct {
	// Launch is shared by the jobs of one row, whose servers are the same and are meant to be started once.
	// An Arm is not enough: each concurrency of an agentic arm is a row of its own.
	Launch     string        `json:"launch" doc:"Jobs of one sweep with the same value run on one launch"`
	Members    []MemberNeeds `json:"members" doc:"One for each host, in the order in which hosts are given to the planner"`
	Head       int           `json:"head" doc:"The member that sends the load and reports the results"`
	Wide       bool          `json:"wide,omitempty" doc:"Some worker spans several hosts"`
	KVTransfer bool          `json:"kv_transfer,omitempty" doc:"Prefill workers send their KV cache to decode workers"`
	OneDomain  bool          `json:"one_nvlink_domain,omitempty" doc:"All members must be in one NVLink domain"`
}

// MemberNeeds is what one host of a gang does.
type MemberNeeds struct {
	GPUs int `json:"gpus" doc:"The member uses GPUs numbered below this; 0 on a host that runs only services"`
	// Roles is never empty. The first names the member on pages and in blame.
	Roles []Role `json:"roles" doc:"The roles of the member's processes, with those of workers first"`
}
