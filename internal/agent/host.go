package agent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"gpusweep/internal/gpu"
	"gpusweep/internal/node"
	"gpusweep/internal/runner"
	"gpusweep/internal/sandbox"
)

const (
	probeInterval = time.Minute
	// A node that is out looks again sooner, as GPU memory drains in seconds.
	recheckInterval = 2 * time.Second
)

// A Host is the machine that an agent runs on.
type Host struct {
	WorkDir string
	Site    runner.Site
	Sandbox sandbox.Config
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
	shm, _ := space("/dev/shm")
	f := node.Facts{
		GPUs: max(len(s.devices), s.GPUs), DRAM: cmp.Or(s.DRAM, totalDRAM()), Shm: cmp.Or(s.Shm, shm),
		RDMA: activeRDMA(), Models: stagedModels(s.Site.ModelsDir),
	}
	if s.gpuErr != nil {
		f.GPUError = s.gpuErr.Error()
	}
	if len(s.devices) > 0 {
		f.GPUName, f.Driver, f.MECFirmware = s.devices[0].Name, s.devices[0].Driver, gpu.MECFirmware(ctx)
	}
	return f
}

// space returns a file system's size and its free bytes, or zeros.
func space(path string) (total, free int64) {
	var fs unix.Statfs_t
	if unix.Statfs(path, &fs) != nil {
		return 0, 0
	}
	return int64(fs.Blocks * uint64(fs.Bsize)), int64(fs.Bavail * uint64(fs.Bsize))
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

func stagedModels(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // none, if unreadable
	for _, e := range entries {
		if ext := filepath.Ext(e.Name()); ext != runner.PartialSuffix && ext != ".lock" && e.Name()[0] != '.' && runner.Staged(filepath.Join(dir, e.Name())) {
			names = append(names, e.Name())
		}
	}
	return names
}

// watchHost keeps the facts fresh while the node is idle. It is apart from
// the heartbeat, which a hung vendor tool must not block.
func (a *agent) watchHost(ctx context.Context) {
	var probed time.Time
	for {
		if a.held() == "" && (a.facts.Load().Unready != "" || time.Since(probed) > probeInterval) {
			probed = time.Now()
			a.preflight(ctx)
		}
		if !pause(ctx, recheckInterval) {
			return
		}
	}
}

// preflight refreshes the facts, and returns why the node cannot take a job, or "".
func (a *agent) preflight(ctx context.Context) string {
	a.probing.Lock()
	defer a.probing.Unlock()
	s, before := a.survey(ctx), a.facts.Load()
	s.GPUs = cmp.Or(s.GPUs, before.GPUs) // a GPU that was here and is gone is a fault, not a smaller node
	facts := s.facts(ctx)
	for _, result := range s.check() {
		if result.Problem != "" {
			facts.Unready = cmp.Or(facts.Unready, result.Name+": "+result.Problem)
		}
	}
	a.setFacts(facts)
	return facts.Unready
}

func (a *agent) setFacts(facts node.Facts) {
	if before := a.facts.Swap(&facts); before.Unready != facts.Unready {
		a.beatSoon()
	}
}
