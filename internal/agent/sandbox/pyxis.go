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

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/process"
)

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

// ErrOutsideJob is what Check finds on a login node.
var ErrOutsideJob = errors.New("pyxis works only inside a Slurm job")

func checkPyxis(ctx context.Context) error {
	help, err := process.Output(ctx, engineTimeout, "srun", "--help")
	switch {
	case err != nil:
		return err
	case !bytes.Contains(help, []byte("--container-image")):
		return errors.New("srun has no --container-image, so pyxis is not installed")
	case os.Getenv("SLURM_JOB_ID") == "":
		return ErrOutsideJob
	}
	return nil
}

// stopStep kills the runner and its descendants, and so ends the step. It spares
// pyxis, which then removes the container, and srun: a signal to that would have
// Slurm kill pyxis, and log that the step was cancelled, as in a preemption.
func (s *Sandbox) stopStep() error {
	isMember := s.members()
	if !isSquash(s.Squash) { // the leader is still importing, and is not yet srun
		return process.KillAll(isMember)
	}
	pid, _ := rundir.ReadJSON[int](s.dir.Path(rundir.PIDFile)) // absent until the runner starts
	return process.KillAll(func(p process.Info) bool { return p.PID == pid && isMember(p) })
}

// awaitStep lets srun end by itself, if it will.
func (s *Sandbox) awaitStep() {
	wait := func(limit time.Duration) {
		for deadline := time.Now().Add(limit); s.leaderAlive() && time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
			_ = s.stopStep() // the runner may have only just started; the caller reports survivors
		}
	}
	if wait(removalTimeout); s.leaderAlive() {
		_ = syscall.Kill(s.Leader.PID, syscall.SIGTERM) // it may have just exited
		wait(10 * time.Second)
	}
}
