package sandbox

import (
	"context"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/process"
)

const (
	rcFile = "enroot.rc"
	// removalTimeout is for deleting an unpacked image, which is tens of gigabytes.
	removalTimeout = 10 * time.Minute
)

// enroot returns the command that starts the root file system named after the
// sandbox. Enroot shows all of the host's /dev, /dev/shm included, and its
// limits; its hook adds NVIDIA's libraries when NVIDIA_VISIBLE_DEVICES is set.
func (l *launch) enroot() []string {
	argv := []string{Enroot, "start", "--root", "--rw", "--rc", l.dir.Path(rcFile)}
	for _, m := range l.mounts {
		options := "x-create=auto,rbind"
		if m.ReadOnly {
			options += ",ro"
		}
		argv = append(argv, "--mount", m.From+":"+m.To+":none:"+options)
	}
	l.offerNVIDIA()
	for _, name := range l.names() {
		argv = append(argv, "--env", name)
	}
	// A login would go through the account's shell, which may be nologin, and a profile that resets the image's PATH.
	l.env = append(l.env, "ENROOT_LOGIN_SHELL=no")
	return slices.Concat(argv, []string{"--env", "HOME=/root"}, l.args, []string{"--", l.Name, agentInside, "exec", string(l.dir)})
}

func (l *launch) offerNVIDIA() {
	if exists("/dev/nvidiactl") {
		l.env = append([]string{"NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_DRIVER_CAPABILITIES=compute,utility", "CUDA_DEVICE_ORDER=PCI_BUS_ID"}, l.env...)
	}
}

func (s *Sandbox) removeRootFS() error {
	ctx := context.Background() // an agent that is stopping still finishes this
	names, err := process.Output(ctx, engineTimeout, Enroot, "list")
	if slices.Contains(strings.Fields(string(names)), s.Name) {
		_, err = process.Output(ctx, removalTimeout, Enroot, "remove", "--force", s.Name)
	}
	return err
}
