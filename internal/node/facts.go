package node

import (
	"fmt"

	"gpusweep/internal/job"
)

// Facts is what an agent reports about its host. A zero value means unknown,
// except that a host with no GPUs and no GPUError really has none.
type Facts struct {
	GPUs        int      `json:"gpus"`
	GPUName     string   `json:"gpu_name,omitempty"`
	GPUError    string   `json:"gpu_error,omitempty" doc:"Why the GPUs could not be counted"`
	Driver      string   `json:"driver,omitempty"`
	MECFirmware int      `json:"mec_firmware,omitempty"`
	DRAM        int64    `json:"dram_bytes,omitempty"`
	Shm         int64    `json:"shm_bytes,omitempty"`
	RDMA        []string `json:"rdma_active,omitempty"`
	Models      []string `json:"models,omitempty" doc:"Directories in the models directory"`
	Unready     string   `json:"unready,omitempty" doc:"The preflight check that keeps the node from taking jobs"`
}

// Lacks says what the host is known to be too small for, with the figures, or
// returns "". What is unknown is not held against it.
func (f Facts) Lacks(n job.Needs) string {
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
func (f Facts) Misses(n job.Needs) string {
	switch {
	case n.GPUs > 0 && f.GPUError != "":
		return "needs GPUs, which cannot be counted: " + f.GPUError
	case n.RDMA && len(f.RDMA) == 0:
		return "needs an active RDMA device and has none"
	}
	return f.Lacks(n)
}
