package process

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

func list() (table []Info, _ error) {
	all, err := procfs.AllProcs()
	for _, p := range all {
		if info, ok := Lookup(p.PID); ok {
			table = append(table, info)
		}
	}
	return table, err
}

// Lookup returns a process if it is alive.
func Lookup(pid int) (Info, bool) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return Info{}, false
	}
	stat, err := p.Stat()
	// A zombie with threads left still holds its memory and its GPU.
	dead := (stat.State == "Z" || stat.State == "X") && stat.NumThreads <= 1
	return Info{pid, stat.PPID, stat.Session, stat.Starttime}, err == nil && !dead
}

// HasEnv reports whether the process started with NAME=value in its environment.
func (i Info) HasEnv(entry string) bool {
	p, err := procfs.NewProc(i.PID)
	if err != nil {
		return false
	}
	env, _ := p.Environ() // another user's process is not ours
	return slices.Contains(env, entry)
}

// BootID changes when the host reboots.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // unknown stays ""
	return strings.TrimSpace(string(id))
}

// AdoptOrphans makes daemonised descendants children of this process, where Find sees them.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// SignalOnParentDeath has the child signalled if this process is killed.
func SignalOnParentDeath(attr *syscall.SysProcAttr, signal syscall.Signal) { attr.Pdeathsig = signal }

// IgnorePermissions lets a child of root that runs as another user still open root's directories.
func IgnorePermissions(attr *syscall.SysProcAttr) {
	attr.AmbientCaps = append(attr.AmbientCaps, unix.CAP_DAC_OVERRIDE)
}
