package process

import (
	"encoding/binary"
	"fmt"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const zombie = 5 // SZOMB

// List returns every live process.
func List() ([]Info, error) {
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	var table []Info
	for i := range all {
		if info, alive := describe(&all[i]); alive {
			table = append(table, info)
		}
	}
	return table, nil
}

// Lookup returns a process if it is alive.
func Lookup(pid int) (info Info, alive bool) {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return Info{}, false
	}
	return describe(p)
}

func describe(p *unix.KinfoProc) (info Info, alive bool) {
	pid := int(p.Proc.P_pid)
	if pid <= 0 || p.Proc.P_stat == zombie {
		return Info{}, false
	}
	session, err := unix.Getsid(pid)
	if err != nil {
		return Info{}, false
	}
	return Info{PID: pid, Parent: int(p.Eproc.Ppid), Session: session, Started: uint64(p.Proc.P_starttime.Nano())}, true
}

// Args returns the process's command line, or nil if it cannot be read.
func (i Info) Args() []string {
	args, _ := i.startedWith()
	return args
}

// Environ returns the variables that the process started with, or nil if it is another user's.
func (i Info) Environ() []string {
	_, env := i.startedWith()
	return env
}

// startedWith reads kern.procargs2, which holds the number of arguments, the
// executable's path, some padding, the arguments and then the environment.
func (i Info) startedWith() (args, env []string) {
	const countSize = 4
	raw, err := unix.SysctlRaw("kern.procargs2", i.PID)
	if err != nil || len(raw) < countSize {
		return nil, nil
	}
	_, rest, _ := strings.Cut(string(raw[countSize:]), "\x00")
	words := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	count := min(int(binary.NativeEndian.Uint32(raw)), len(words))
	return words[:count], words[count:]
}

// Files returns nothing. It is only asked about /dev/shm, which macOS does not have.
func (i Info) Files() []string { return nil }

// SharesPIDs is always true: macOS has no containers of its own.
func (i Info) SharesPIDs() bool { return true }

// BootID changes when the host reboots.
func BootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid") // unknown stays ""
	return id
}

// AdoptOrphans does nothing: macOS has no subreapers.
func AdoptOrphans() error { return nil }

// SignalOnParentDeath does nothing: macOS has no such signal.
func SignalOnParentDeath(*syscall.SysProcAttr, syscall.Signal) {}

// IgnorePermissions does nothing: macOS has no capabilities.
func IgnorePermissions(*syscall.SysProcAttr) {}

// StartWithTmpfs always fails: macOS has no mount namespaces.
func StartWithTmpfs(*exec.Cmd, string, int64) (*Process, error) { return nil, ErrCannotMount }
