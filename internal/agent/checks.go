package agent

import (
	"context"
	"errors"
	"fmt"
	"os"

	"gpusweep/internal/agent/runner"
	"gpusweep/internal/agent/sandbox"

	"github.com/dustin/go-humanize"
)

const (
	// An idle GPU shows well under 1% in use. Engines ask for 85 to 95%.
	maxIdleMemory = 0.03
	// Idle GPUs sit at 30 to 50 °C, and throttle from about 87.
	maxIdleCelsius = 85
	// minFreeDisk covers an attempt's logs, with room to spare.
	minFreeDisk = 256 << 20
)

// A Check is the outcome of one preflight check.
type Check struct {
	Name    string `json:"name"`
	Problem string `json:"problem,omitempty"`
	Fix     string `json:"fix,omitempty"`
}

// Doctor runs the checks that precede every attempt.
func (h Host) Doctor(ctx context.Context) []Check { return h.survey(ctx).check() }

func (s survey) check() (checks []Check) {
	for _, c := range []struct {
		name    string
		problem func() string
		fix     string
	}{
		{"gpus", s.missingGPUs, "look for Xid or amdgpu lines in dmesg, then reload the driver or reboot"},
		{"gpu-memory", s.heldMemory, "stop the processes that nvidia-smi or amd-smi process lists"},
		{"ecc", s.eccErrors, "reset the GPU or reboot; if the errors return, replace it"},
		{"temperature", s.overheating, "check the cooling"},
		{"shm", cloggedShm, "delete what dead jobs left in /dev/shm"},
		{"sandbox", s.brokenSandbox, s.sandboxFix()},
		{"models", s.missingModelDirs, "mount the directory, or correct --staged-dir"},
		{"disk", s.fullDisk, "free some space, or choose another --work-dir"},
	} {
		check := Check{Name: c.name, Problem: c.problem()}
		if check.Problem != "" {
			check.Fix = c.fix
		}
		checks = append(checks, check)
	}
	return checks
}

func (s survey) missingGPUs() string {
	switch {
	case s.gpuErr != nil:
		return s.gpuErr.Error()
	case len(s.devices) < s.GPUs:
		return fmt.Sprintf("found %d of %d GPUs", len(s.devices), s.GPUs)
	}
	return ""
}

func (s survey) heldMemory() string {
	for _, d := range s.devices {
		if d.TotalMiB > 0 && d.UsedMiB > maxIdleMemory*d.TotalMiB {
			return fmt.Sprintf("GPU %d has %.0f of %.0f MiB in use", d.Index, d.UsedMiB, d.TotalMiB)
		}
	}
	return ""
}

func (s survey) eccErrors() string {
	for _, d := range s.devices {
		if d.Uncorrectable > 0 {
			return fmt.Sprintf("GPU %d has %d uncorrectable ECC errors", d.Index, d.Uncorrectable)
		}
	}
	return ""
}

func (s survey) overheating() string {
	for _, d := range s.devices {
		if d.Celsius >= maxIdleCelsius {
			return fmt.Sprintf("GPU %d is at %.0f °C while idle", d.Index, d.Celsius)
		}
	}
	return ""
}

func (s survey) brokenSandbox() string {
	if s.sandboxErr != nil {
		return s.sandboxErr.Error()
	}
	return ""
}

func (s survey) sandboxFix() string {
	if errors.Is(s.sandboxErr, sandbox.ErrOutsideJob) {
		return "check a GPU host with srun agent doctor, and take jobs with agent slurm"
	}
	return "install or start the container engine, give this user access to it, and check the mounts"
}

func (s survey) missingModelDirs() string {
	for _, dir := range s.Site.StagedDirs {
		if _, err := os.Stat(dir); err != nil {
			return err.Error()
		}
	}
	return ""
}

func cloggedShm() string {
	if total, free := shmSpace(); free < total/2 {
		return fmt.Sprintf("only %s of %s is free in /dev/shm", humanize.Bytes(uint64(free)), humanize.Bytes(uint64(total)))
	}
	return ""
}

func (s survey) fullDisk() string {
	if err := os.MkdirAll(s.WorkDir, 0o755); err != nil {
		return err.Error()
	}
	if total, free := runner.Space(s.WorkDir); total > 0 && free < minFreeDisk {
		return fmt.Sprintf("only %s is free in %s", humanize.Bytes(uint64(free)), s.WorkDir)
	}
	return ""
}
