package agent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"gpusweep/internal/agent/gpu"
	"gpusweep/internal/agent/runner"
	"gpusweep/internal/agent/sandbox"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/retry"
)

const (
	probeInterval = time.Minute
	// A node that is out looks again sooner, as GPU memory drains in seconds.
	recheckInterval = 2 * time.Second
	// checksLimit is longer than the tools' own time limits together.
	checksLimit = 6 * time.Minute
)

// A Host is the machine that an agent runs on.
type Host struct {
	WorkDir string
	Site    runner.Site
	Sandbox sandbox.Config
	// Secrets are those of the sandbox's variables that logs must not show.
	Secrets []string
	// Executable is the agent binary, whose exec command runs a plan.
	Executable string
	// Version is that of the agent binary.
	Version string
	// GPUs is how many the host should have; 0 takes what is found.
	GPUs int
	// DRAM and Shm, if set, replace the host's own figures.
	DRAM, Shm int64
}

// A survey is one look at the host.
type survey struct {
	Host
	devices            []gpu.Device
	gpuErr, sandboxErr error
}

func (h Host) survey(ctx context.Context) survey {
	devices, err := gpu.Devices(ctx)
	return survey{h, devices, err, h.Sandbox.Check(ctx)}
}

func (s survey) facts(ctx context.Context) node.Facts {
	shm, freeShm := shmSpace()
	_, freeDisk := runner.Space(s.Site.ModelsDir)
	f := node.Facts{
		GPUs: max(len(s.devices), s.GPUs), DRAM: cmp.Or(s.DRAM, totalDRAM()), Shm: cmp.Or(s.Shm, shm), FreeShm: freeShm, FreeDisk: freeDisk,
		RDMA: activeRDMA(), Models: s.Site.Models(), Staged: s.Site.Inputs(), NoDownloads: s.Site.NoDownloads, Sandbox: s.Sandbox.Kind, Agent: s.Version,
		Features: job.Features,
	}
	if s.sandboxErr == nil {
		f.Staged = append(f.Staged, s.Sandbox.Images(ctx)...)
	}
	if s.gpuErr != nil {
		f.GPUError = s.gpuErr.Error()
	}
	if len(s.devices) > 0 {
		f.GPUName, f.Driver, f.Firmware, f.MECFirmware = s.devices[0].Name, s.devices[0].Driver, s.devices[0].Firmware, gpu.MECFirmware(ctx)
	}
	return f
}

// shmSpace returns the size of /dev/shm and its free bytes, or zeros where there is none.
func shmSpace() (total, free int64) {
	if _, err := os.Stat("/dev/shm"); err != nil {
		return 0, 0
	}
	return runner.Space("/dev/shm")
}

func totalDRAM() int64 {
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if info, err := fs.Meminfo(); err == nil && info.MemTotalBytes != nil {
			return int64(*info.MemTotalBytes)
		}
	}
	return 0
}

func activeRDMA() (devices []string) {
	paths, _ := filepath.Glob("/sys/class/infiniband/*/ports/1/state") // the pattern is well formed
	for _, path := range paths {
		if state, err := os.ReadFile(path); err == nil && strings.Contains(string(state), "ACTIVE") {
			devices = append(devices, strings.Split(path, "/")[4])
		}
	}
	return devices
}

// watchHost keeps the facts fresh while the node is idle. It is apart from
// the heartbeat, which a hung vendor tool must not block.
func (a *agent) watchHost(ctx context.Context) {
	var probed, stocked time.Time
	for {
		if latest := a.Site.Stocked(); a.held() == "" && (a.facts.Load().Unready != "" || time.Since(probed) > probeInterval || !latest.Equal(stocked)) {
			probed, stocked = time.Now(), latest
			a.preflight(ctx)
		}
		if !retry.Sleep(ctx, recheckInterval) {
			return
		}
	}
}

// preflight refreshes the facts, and returns why the node cannot take a job, or "".
func (a *agent) preflight(ctx context.Context) string {
	// Nothing can interrupt a read of a dead file server, so the checks are left behind if they hang.
	select {
	case result := <-a.checking.DoChan("", func() (any, error) { return a.check(ctx), nil }):
		return result.Val.(string)
	case <-ctx.Done():
		return "the agent is stopping"
	case <-time.After(checksLimit):
	}
	stuck := "the checks have not ended in " + checksLimit.String() + "; is a file system stuck?"
	a.setUnready(stuck)
	return stuck
}

func (a *agent) check(ctx context.Context) string {
	if total, free := runner.Space(a.WorkDir); total > 0 && free < minFreeDisk {
		prune(a.WorkDir, 0)
	} else {
		keepReserve(a.WorkDir)
	}
	s, before := a.survey(ctx), a.facts.Load()
	s.GPUs = cmp.Or(s.GPUs, before.GPUs) // a GPU that was here and is gone is a fault, not a smaller node
	facts := s.facts(ctx)
	for _, result := range s.check() {
		if result.Problem != "" {
			facts.Unready = cmp.Or(facts.Unready, result.Name+": "+result.Problem)
		}
	}
	a.setFacts(facts)
	return a.secrets.maskText(facts.Unready)
}

func (a *agent) setUnready(reason string) {
	facts := *a.facts.Load()
	facts.Unready = reason
	a.setFacts(facts)
}

func (a *agent) setFacts(facts node.Facts) {
	// These two quote what tools printed.
	facts.Unready = a.secrets.maskText(facts.Unready)
	facts.GPUError = a.secrets.maskText(facts.GPUError)
	if before := a.facts.Swap(&facts); before.Unready != facts.Unready {
		a.beatSoon()
	}
}
