package sandbox

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"gpusweep/internal/process"
)

const rcFile = "enroot.rc"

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
	return slices.Concat(argv, l.args, []string{"--", l.Name, agentInside, "exec", string(l.dir)})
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
		_, err = process.Output(ctx, 10*engineTimeout, Enroot, "remove", "--force", s.Name)
	}
	return err
}

// pyxis returns the command that runs the image as a step of the agent's Slurm
// job. The container has no name, so pyxis removes it afterwards.
func (l *launch) pyxis() []string {
	mounts := make([]string, len(l.mounts))
	for i, m := range l.mounts {
		mounts[i] = m.String()
	}
	l.offerNVIDIA()
	return slices.Concat([]string{
		"srun", "--job-name=" + l.Name, "--nodes=1", "--ntasks=1", "--overlap", "--mpi=none", "--cpu-bind=none", "--export=ALL",
		"--container-image=" + l.Squash, "--container-mounts=" + strings.Join(mounts, ","), "--container-workdir=" + string(l.dir),
		"--container-env=" + strings.Join(l.names(), ","),
		"--container-remap-root", "--container-writable", "--no-container-entrypoint", "--no-container-mount-home",
	}, l.args, []string{agentInside, "exec", string(l.dir)})
}

func checkPyxis(ctx context.Context) error {
	help, err := process.Output(ctx, engineTimeout, "srun", "--help")
	switch {
	case err != nil:
		return err
	case !bytes.Contains(help, []byte("--container-image")):
		return errors.New("srun has no --container-image, so pyxis is not installed")
	case os.Getenv("SLURM_JOB_ID") == "":
		return errors.New("pyxis works only inside a Slurm job, as with agent slurm or under srun")
	}
	return nil
}

// stopStep has srun end its step, so that Slurm and pyxis get to clean up.
func (s *Sandbox) stopStep() {
	if s.leaderAlive() {
		_ = syscall.Kill(s.Leader.PID, syscall.SIGTERM) // it may have just exited
	}
	for deadline := time.Now().Add(10 * time.Second); s.leaderAlive() && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
}
