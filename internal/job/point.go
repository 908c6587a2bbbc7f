package job

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"time"
)

// A Scenario is the kind of load that a point measures.
type Scenario string

// The scenarios. A master file has only the first two.
const (
	Agentic     Scenario = "agentic-coding"
	FixedSeqLen Scenario = "fixed-seq-len"
	// OwnTraffic sends the requests of a user's own workload file.
	OwnTraffic Scenario = "workload"
)

// A Component is a named, optionally versioned part of a serving stack.
type Component struct {
	Name    string `json:"name" doc:"The component's name"`
	Version string `json:"version,omitempty" doc:"Its version, where the config gives one"`
}

// A Point is one expanded row of a config, under InferenceX's field names.
type Point struct {
	Image        string     `json:"image" doc:"The container image"`
	Model        string     `json:"model" doc:"The model, as its Hugging Face repository or its path"`
	ModelPrefix  string     `json:"model-prefix" doc:"The short name of the model, such as kimik2.5"`
	Precision    string     `json:"precision" doc:"The precision of the weights, such as fp4"`
	Framework    string     `json:"framework" doc:"The serving framework, such as vllm"`
	Runner       string     `json:"runner" doc:"The label of the nodes that can run it"`
	Scenario     Scenario   `json:"scenario" doc:"The kind of load: agentic-coding, fixed-seq-len or workload"`
	SpecDecoding string     `json:"spec-decoding" doc:"The kind of speculative decoding, or none"`
	Router       *Component `json:"router,omitempty" doc:"The router in front of the engines, if there is one"`

	TP     int  `json:"tp" doc:"The tensor-parallel size"`
	PP     int  `json:"pp" doc:"The pipeline-parallel size"`
	DCP    int  `json:"dcp-size" doc:"The decode context-parallel size"`
	PCP    int  `json:"pcp-size" doc:"The prefill context-parallel size"`
	EP     int  `json:"ep" doc:"The expert-parallel size"`
	DPAttn bool `json:"dp-attn" doc:"Whether attention is data-parallel"`
	DP     int  `json:"dp,omitempty" doc:"How many data-parallel copies of the sizes above there are, where dp-attn does not say it"`
	Conc   int  `json:"conc" doc:"The concurrency: how many sessions or requests run at once"`

	// These are set only by a checkout whose configs name their recipes.
	SrtRecipe     string `json:"srt-recipe,omitempty" doc:"The recipe's path from the project root, with its selector"`
	WorkerGPUs    int    `json:"gpus-per-worker,omitempty" doc:"All the GPUs of a single-node point's worker, where its config says"`
	Power         bool   `json:"power,omitempty" doc:"The config asks for GPU power to be measured"`
	RequirePower  bool   `json:"require-power,omitempty" doc:"The config asks for a failure without valid power figures"`
	EvalFramework string `json:"eval-framework,omitempty" doc:"What runs the eval, such as lm-eval"`
	EvalSuite     string `json:"eval-suite,omitempty" doc:"The eval's suite, where its framework has several"`

	// A multi-node point has both of these, in place of the sizes above.
	Prefill *Workers `json:"prefill,omitempty" doc:"The prefill workers of a multi-node point"`
	Decode  *Workers `json:"decode,omitempty" doc:"The decode workers of a multi-node point"`
	// These are set only on multi-node points.
	Disagg     bool   `json:"disagg,omitempty" doc:"Prefill and decode run on separate workers"`
	KVTransfer string `json:"kv-p2p-transfer,omitempty" doc:"The library that carries KV from prefill to decode"`
	MaxConc    int    `json:"max-conc,omitempty" doc:"The row's highest concurrency, where the servers are sized for it"`

	ISL         int `json:"isl,omitempty" doc:"The length of a prompt in tokens, at fixed lengths"`
	OSL         int `json:"osl,omitempty" doc:"The length of a reply in tokens, at fixed lengths"`
	MaxModelLen int `json:"max-model-len,omitempty" doc:"The context length in tokens that the server is given"`

	KVOffloading string     `json:"kv-offloading,omitempty" doc:"Where KV is offloaded to, or none"`
	Backend      *Component `json:"kv-offload-backend,omitempty" doc:"What offloads the KV, if it is offloaded"`
	DRAMGB       int        `json:"total-cpu-dram-gb" doc:"Host memory for offloaded KV, in decimal GB for the whole job"`
	Duration     int        `json:"duration,omitempty" doc:"Length of the measured phase, in seconds"`

	// These are set only by a sweep file or a command line. Level says which of Conc, Rate and Speed is the point's.
	Workload     string  `json:"workload,omitempty" doc:"The workload's file, path on the hosts or dataset, as its user named it"`
	WorkloadHash string  `json:"workload-hash,omitempty" doc:"Identifies the content of a workload file that travels with its sweep"`
	Rate         float64 `json:"rate,omitempty" doc:"How many requests arrive each second, however many are in flight"`
	Arrival      Arrival `json:"arrival,omitempty" enum:"poisson,constant,bursty" doc:"How those arrivals are spread"`
	Speed        float64 `json:"speed,omitempty" doc:"Requests arrive at the workload's recorded times, this many times as fast"`
	Requests     int     `json:"requests,omitempty" doc:"How many requests are measured, if the load has a set number"`
	Goodput      string  `json:"goodput,omitempty" doc:"The limits that a request must meet to count towards goodput"`
	// Endpoint takes the place of the workers. TP is then the GPUs behind it, or 0 if those are unknown.
	Endpoint string `json:"endpoint,omitempty" doc:"The URL of a server that is running already"`

	RunEval  bool `json:"run-eval,omitempty" doc:"Run an accuracy eval after the load"`
	EvalOnly bool `json:"eval-only,omitempty" doc:"Run an accuracy eval in place of the load"`
}

// GPUs is how many GPUs the point's engines occupy, over all of its hosts. DCP adds none.
func (p Point) GPUs() int {
	if p.Multinode() {
		return p.Prefill.GPUs() + p.Decode.GPUs()
	}
	return cmp.Or(p.WorkerGPUs, p.TP*p.PP*p.PCP*max(p.DP, 1))
}

// typicalRun is a rough figure for a load or an eval that has no set duration.
const typicalRun = 30 * time.Minute

// RunTime estimates how long the point takes once its server is ready.
func (p Point) RunTime() (total time.Duration) {
	if p.RunEval || p.EvalOnly {
		total += typicalRun
	}
	if !p.EvalOnly {
		total += cmp.Or(time.Duration(p.Duration)*time.Second, typicalRun)
	}
	return total
}

// GPUType is the hardware that the runner label names: "b300" for
// "cluster:b300-nv".
func (p Point) GPUType() string {
	name := strings.TrimPrefix(p.Runner, "cluster:")
	if i := strings.IndexAny(name, "-_"); i >= 0 {
		return name[:i]
	}
	return name
}

// Offload is the name of the KV offload backend, or "none".
func (p Point) Offload() string {
	if p.Backend == nil {
		return "none"
	}
	return p.Backend.Name
}

// Speculates reports whether the point asks for speculative decoding.
func (p Point) Speculates() bool { return p.SpecDecoding != "" && p.SpecDecoding != "none" }

// Shape names what sets the point's arm apart within its config, as in
// "tp4 dcp4 native", or "2xtp4 + 1xtp16 ep16 dpa" for prefill and decode workers.
// Of an endpoint it gives no parallel sizes, since none are known.
func (p Point) Shape() string {
	var s strings.Builder
	switch {
	case p.Endpoint != "" && p.GPUs() == 0:
		s.WriteString("endpoint")
	case p.Endpoint != "":
		fmt.Fprintf(&s, "%d-GPU endpoint", p.GPUs())
	case !p.Multinode():
		s.WriteString(p.Roles()[0].Sizes().String())
	case p.TransfersKV():
		s.WriteString(p.Prefill.shape() + " + " + p.Decode.shape())
	default:
		s.WriteString(p.Prefill.shape())
	}
	if p.Backend != nil {
		s.WriteString(" " + p.Backend.Name)
	}
	if p.Scenario == FixedSeqLen {
		fmt.Fprintf(&s, " %d/%d", p.ISL, p.OSL)
	}
	if p.Workload != "" {
		s.WriteString(" " + path.Base(p.Workload))
		if p.OSL > 0 {
			fmt.Fprintf(&s, " osl %d", p.OSL)
		}
	}
	if p.EvalOnly {
		s.WriteString(" eval")
	}
	return s.String()
}

// A RoleWorkers is the workers of a point that have one role.
type RoleWorkers struct {
	Role Role
	Workers
}

// Roles returns the point's workers, role by role, in whichever form its config describes them.
// A point without prefill and decode sides has one aggregated worker.
func (p Point) Roles() []RoleWorkers {
	switch {
	case !p.Multinode():
		one := Workers{Count: 1, TP: p.TP, PP: p.PP, DCP: p.DCP, PCP: p.PCP, EP: p.EP, DPAttn: p.DPAttn, DP: p.DP}
		one.WorkerGPUs = p.WorkerGPUs
		return []RoleWorkers{{RoleAgg, one}}
	case p.TransfersKV():
		return []RoleWorkers{{RolePrefill, *p.Prefill}, {RoleDecode, *p.Decode}}
	}
	return []RoleWorkers{{RoleAgg, *p.Prefill}}
}

// WithRole returns the point with other workers in one of its roles.
func (p Point) WithRole(w RoleWorkers) Point {
	switch {
	case !p.Multinode():
		p.TP, p.PP, p.DCP, p.PCP, p.EP = w.TP, w.PP, w.DCP, w.PCP, w.EP
		p.DPAttn, p.DP, p.WorkerGPUs = w.DPAttn, w.DP, w.WorkerGPUs
	case w.Role == RoleDecode:
		p.Decode = &w.Workers
	default:
		p.Prefill = &w.Workers
	}
	return p
}
