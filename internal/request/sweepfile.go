package request

import (
	"slices"

	"gpusweep/internal/yamlfile"
)

// A SweepFile is gpusweep's own description of some servers and loads, with the files that it names.
type SweepFile struct {
	yamlfile.File
	Workloads []WorkloadFile  `json:"workloads,omitempty" maxItems:"1000" doc:"The workload files that the submitter has"`
	Settings  []yamlfile.File `json:"settings,omitempty" maxItems:"1000" doc:"The settings files that the commands name"`
	Dir       string          `json:"dir,omitempty" maxLength:"4096" doc:"The directory on the hosts in which the commands start; by default the attempt's own"`
	NoGPUs    bool            `json:"no_gpus,omitempty" readOnly:"true" doc:"No node of the pool has a GPU, so the commands hold none"`
}

// A WorkloadFile is a file of requests that came with a sweep file.
type WorkloadFile struct {
	Name string `json:"name" maxLength:"500" doc:"What the sweep file calls it"`
	Hash string `json:"hash,omitempty" pattern:"^[0-9a-f]{16}$" doc:"The start of the SHA-256 of its content"`
	Path string `json:"path" maxLength:"4096" doc:"Its path in the request's tree, or its absolute path on the hosts"`
}

// Workload returns the workload file of a name, if it came along.
func (f *SweepFile) Workload(name string) (_ WorkloadFile, came bool) {
	if i := slices.IndexFunc(f.Workloads, func(w WorkloadFile) bool { return w.Name == name }); i >= 0 {
		return f.Workloads[i], true
	}
	return WorkloadFile{}, false
}

// Setting returns the settings file of a name, if it came along.
func (f *SweepFile) Setting(name string) (_ yamlfile.File, came bool) {
	if i := slices.IndexFunc(f.Settings, func(s yamlfile.File) bool { return s.Name == name }); i >= 0 {
		return f.Settings[i], true
	}
	return yamlfile.File{}, false
}
