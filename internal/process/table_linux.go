package process

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// List returns every live process.
func List() ([]Info, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	var table []Info
	for _, p := range all {
		if info, alive := Lookup(p.PID); alive {
			table = append(table, info)
		}
	}
	return table, nil
}

// Lookup returns a process if it is alive.
func Lookup(pid int) (info Info, alive bool) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return Info{}, false
	}
	stat, err := p.Stat()
	if err != nil {
		return Info{}, false
	}
	// A zombie with threads left still holds its memory and its GPU.
	dead := (stat.State == "Z" || stat.State == "X") && stat.NumThreads <= 1
	return Info{PID: pid, Parent: stat.PPID, Session: stat.Session, Started: stat.Starttime}, !dead
}

// Args returns the process's command line, or nil if it cannot be read.
func (i Info) Args() []string {
	p, err := procfs.NewProc(i.PID)
	if err != nil {
		return nil
	}
	args, _ := p.CmdLine() // it may have just exited
	return args
}

// Environ returns the variables that the process started with, or nil if it is another user's.
func (i Info) Environ() []string {
	p, err := procfs.NewProc(i.PID)
	if err != nil {
		return nil
	}
	env, _ := p.Environ()
	return env
}

// Files returns the paths that the process has open or mapped, or nil if it is another user's.
func (i Info) Files() []string {
	p, err := procfs.NewProc(i.PID)
	if err != nil {
		return nil
	}
	paths, _ := p.FileDescriptorTargets()
	mappings, _ := p.ProcMaps()
	for _, mapping := range mappings {
		paths = append(paths, mapping.Pathname)
	}
	return paths
}

// SharesPIDs reports whether the process has the caller's view of process ids, as one in a container has not.
func (i Info) SharesPIDs() bool {
	ours, _ := os.Readlink("/proc/self/ns/pid") // a kernel without namespaces gives "" for both
	theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", i.PID))
	return ours == theirs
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
