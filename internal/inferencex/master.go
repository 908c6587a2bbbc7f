package inferencex

import (
	"go.yaml.in/yaml/v3"

	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// A config is one key of a master file.
type config struct {
	yamlfile.Source
	Image       string     `yaml:"image,required"`
	Model       string     `yaml:"model,required"`
	ModelPrefix string     `yaml:"model-prefix,required"`
	Precision   string     `yaml:"precision,required"`
	Framework   string     `yaml:"framework,required"`
	Runner      string     `yaml:"runner,required"`
	Multinode   bool       `yaml:"multinode,required"`
	Disagg      bool       `yaml:"disagg"`
	Router      *component `yaml:"router"`
	KVTransfer  string     `yaml:"kv-p2p-transfer"`
	Scenarios   struct {
		Fixed   []fixedBlock   `yaml:"fixed-seq-len"`
		Agentic []agenticBlock `yaml:"agentic-coding"`
	} `yaml:"scenarios"`
	OldFixed []fixedBlock `yaml:"seq-len-configs"`
}

type fixedBlock struct {
	yamlfile.Source
	ISL     int     `yaml:"isl,required"`
	OSL     int     `yaml:"osl,required"`
	Entries []entry `yaml:"search-space,required"`
}

type agenticBlock struct {
	yamlfile.Source
	DRAMShare   float64        `yaml:"dram-utilization"`
	Entries     []agenticEntry `yaml:"search-space,required"`
	OldDuration int            `yaml:"duration"`
}

// An entry is one line of a search space.
type entry struct {
	yamlfile.Source
	ConcList     []int      `yaml:"conc-list"`
	ConcStart    int        `yaml:"conc-start"`
	ConcEnd      int        `yaml:"conc-end"`
	SpecDecoding string     `yaml:"spec-decoding"`
	TP           int        `yaml:"tp"`
	PP           int        `yaml:"pp"`
	DCP          int        `yaml:"dcp-size"`
	PCP          int        `yaml:"pcp-size"`
	EP           int        `yaml:"ep"`
	DPAttn       bool       `yaml:"dp-attn"`
	Prefill      *Worker    `yaml:"prefill"`
	Decode       *Worker    `yaml:"decode"`
	Router       *component `yaml:"router"`
	KVTransfer   string     `yaml:"kv-p2p-transfer"`
}

type agenticEntry struct {
	entry
	KVOffloading  string     `yaml:"kv-offloading"`
	Backend       *component `yaml:"kv-offload-backend"`
	OldOffloading string     `yaml:"offloading"`
}

// A Worker is the prefill or decode side of a multi-node entry.
type Worker struct {
	yamlfile.Source `json:"-"`
	Count           int      `yaml:"num-worker,required" json:"num-worker"`
	TP              int      `yaml:"tp,required" json:"tp"`
	EP              int      `yaml:"ep,required" json:"ep"`
	DPAttn          bool     `yaml:"dp-attn,required" json:"dp-attn"`
	PP              int      `yaml:"pp" json:"pp"`
	DCP             int      `yaml:"dcp-size" json:"dcp-size"`
	PCP             int      `yaml:"pcp-size" json:"pcp-size"`
	Settings        []string `yaml:"additional-settings" json:"additional-settings,omitzero"`
	Hardware        string   `yaml:"hardware" json:"hardware,omitempty"`
}

// DecodeYAML implements yamlfile.Unmarshaler, to set the defaults.
func (w *Worker) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	*w = Worker{PP: 1, DCP: 1, PCP: 1}
	d.Fields(n, w)
}

type component struct {
	yamlfile.Source
	Name    string `yaml:"name,required"`
	Version string `yaml:"version"`
	bare    bool   // written as just its name, the older spelling
}

func (c *component) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	if n.Kind == yaml.ScalarNode {
		c.Pos = d.Pos(n)
		c.bare = true
		d.Value(n, &c.Name)
		return
	}
	d.Fields(n, c)
}

func (c *component) value() *job.Component {
	if c == nil {
		return nil
	}
	return &job.Component{Name: c.Name, Version: c.Version}
}
