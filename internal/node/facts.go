package node

import (
	"fmt"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

// Facts is what an agent reports about its host. A zero value means unknown,
// except that a host with no GPUs and no GPUError really has none.
type Facts struct {
	GPUs        int             `json:"gpus"`
	GPUName     string          `json:"gpu_name,omitempty"`
	GPUError    string          `json:"gpu_error,omitempty" doc:"Why the GPUs could not be counted"`
	Driver      string          `json:"driver,omitempty"`
	MECFirmware int             `json:"mec_firmware,omitempty"`
	DRAM        int64           `json:"dram_bytes,omitempty"`
	Shm         int64           `json:"shm_bytes,omitempty"`
	RDMA        []string        `json:"rdma_active,omitempty"`
	Models      []string        `json:"models,omitempty" doc:"Directories in the models directory"`
	Firmware    string          `json:"firmware,omitempty" doc:"The first GPU's VBIOS"`
	FreeShm     int64           `json:"free_shm_bytes,omitempty"`
	FreeDisk    int64           `json:"free_disk_bytes,omitempty" doc:"Where models are downloaded"`
	Sandbox     job.SandboxKind `json:"sandbox,omitempty"`
	Staged      []job.Input     `json:"staged,omitempty" doc:"Images, datasets and wheels that need no download"`
	NoDownloads bool            `json:"no_downloads,omitempty"`
	Agent       string          `json:"agent,omitempty" doc:"Its version"`
	Features    []job.Feature   `json:"features,omitempty" doc:"What the agent can do that earlier ones could not"`
	Pilot       *Pilot          `json:"pilot,omitempty" doc:"Set if the agent runs in a Slurm job, and so comes and goes"`
	Unready     string          `json:"unready,omitempty" doc:"The preflight check that keeps the node from taking jobs"`
}

// A Pilot is the Slurm job that an agent runs in.
type Pilot struct {
	Job         string `json:"job"`
	MinutesLeft int    `json:"minutes_left" doc:"For a job's load, once its start and clean-up are allowed for"`
}

// Has reports whether the host needs no download for an input.
func (f *Facts) Has(in job.Input) bool {
	if name, ok := in.Model(); ok {
		return slices.Contains(f.Models, name)
	}
	if in.IsImage() && f.Sandbox == job.SandboxProcess {
		return true // the host's own engine runs in its place
	}
	return slices.Contains(f.Staged, in)
}

// StagedList is Staged for people.
func (f *Facts) StagedList() string {
	names := make([]string, len(f.Staged))
	for i, in := range f.Staged {
		names[i] = string(in)
	}
	return strings.Join(names, ", ")
}

// Lacks says what the host is known to be too small for, with the figures, or
// returns "". What is unknown is not held against it.
func (f *Facts) Lacks(n job.Needs) string {
	switch {
	case f.GPUError == "" && f.GPUs < n.GPUs:
		return fmt.Sprintf("needs %d GPUs and has %d", n.GPUs, f.GPUs)
	case f.DRAM > 0 && f.DRAM < n.DRAM:
		return fmt.Sprintf("needs %d GB of DRAM and has %d GB", n.DRAM/1e9, f.DRAM/1e9)
	case f.Shm > 0 && f.Shm < n.Shm:
		return fmt.Sprintf("needs %d GB of /dev/shm and has %d GB", n.Shm/1e9, f.Shm/1e9)
	}
	return ""
}

// Misses says why the host cannot take such a job now, or returns "".
func (f *Facts) Misses(n job.Needs) string {
	switch {
	case n.GPUs > 0 && f.GPUError != "":
		return "needs GPUs, which cannot be counted: " + f.GPUError
	case n.RDMA && len(f.RDMA) == 0:
		return "needs an active RDMA device and has none"
	case n.Container && f.Sandbox == job.SandboxProcess:
		return "needs a container sandbox, because its script writes to /workspace"
	}
	for _, feature := range n.Features {
		if !slices.Contains(f.Features, feature) {
			return fmt.Sprintf("needs an agent with the feature %q; upgrade the agent", feature)
		}
	}
	for _, in := range n.Inputs {
		if f.NoDownloads && !f.Has(in) {
			return fmt.Sprintf("needs %s, which is not staged, and downloads are off; see agent stage", in)
		}
	}
	return f.Lacks(n)
}
