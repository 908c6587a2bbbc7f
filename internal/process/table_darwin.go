package process

import (
	"bytes"
	"syscall"

	"golang.org/x/sys/unix"
)

const zombie = 5 // SZOMB

func list() (table []Info, _ error) {
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range all {
		if info, ok := describe(&all[i]); ok {
			table = append(table, info)
		}
	}
	return table, err
}

// Lookup returns a process if it is alive.
func Lookup(pid int) (Info, bool) {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return Info{}, false
	}
	return describe(p)
}

func describe(p *unix.KinfoProc) (Info, bool) {
	pid := int(p.Proc.P_pid)
	session, err := unix.Getsid(pid)
	return Info{pid, int(p.Eproc.Ppid), session, uint64(p.Proc.P_starttime.Nano())}, pid > 0 && err == nil && p.Proc.P_stat != zombie
}

// HasEnv reports whether the process started with NAME=value in its environment.
func (i Info) HasEnv(entry string) bool {
	args, _ := unix.SysctlRaw("kern.procargs2", i.PID) // another user's process is not ours
	return bytes.Contains(args, []byte("\x00"+entry+"\x00"))
}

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
