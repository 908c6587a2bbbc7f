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

// ErrOutsideJob is what Check finds on a login node.
var ErrOutsideJob = errors.New("pyxis works only inside a Slurm job")

// pyxis is enroot as a step of the Slurm job that the agent runs in. It has
// enroot's images, and differs in how a container starts and ends.
type pyxis struct{ enroot }

func (p pyxis) check(ctx context.Context) error {
	if err := p.enroot.check(ctx); err != nil {
		return err
	}
	help, err := process.Output(ctx, toolTimeout, "srun", "--help")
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

func (p pyxis) start(_ context.Context, l *launch) (*process.Process, error) {
	if err := p.prepare(l); err != nil {
		return nil, err
	}
	image := Import{Image: l.image, File: l.Squash, Offline: l.offline}
	return process.Start(l.leaderCommand(image.thenRun(l.agent, p.command(l))))
}

// command gives the container no name, so that pyxis removes it afterwards.
func (pyxis) command(l *launch) []string {
	mounts := make([]string, len(l.mounts))
	for i, m := range l.mounts {
		mounts[i] = m.String()
	}
	step := []string{
		"srun", "--job-name=" + l.Name, "--nodes=1", "--ntasks=1", "--overlap", "--mpi=none", "--cpu-bind=none",
		"--export=ALL",
	}
	if host := os.Getenv("SLURMD_NODENAME"); host != "" {
		step = append(step, "--nodelist="+host) // a gang's job has other hosts too
	}
	container := []string{
		"--container-image=" + l.Squash,
		"--container-mounts=" + strings.Join(mounts, ","),
		"--container-workdir=" + string(l.dir),
		"--container-env=" + strings.Join(l.envNames(), ","),
		"--container-remap-root", "--container-writable", "--no-container-entrypoint", "--no-container-mount-home",
	}
	return slices.Concat(step, container, l.args, []string{agentInside, execCommand, string(l.dir)})
}

// stop kills the runner and its descendants, and so ends the step. It spares
// pyxis, which then removes the container, and srun: a signal to that would have
// Slurm kill pyxis, and log that the step was cancelled, as in a preemption.
func (pyxis) stop(s *Sandbox) error {
	if s.leaderAlive() && isImport(s.Leader.Args()) {
		return s.killMembers() // there is no step yet
	}
	isMember := s.members()
	return process.KillAll(func(p process.Info) bool {
		args := p.Args()
		isRunner := len(args) == 3 && args[1] == execCommand // srun has more words before these
		return isRunner && isMember(p)
	})
}

// removeImage waits for pyxis to do that, and then kills whatever is left.
func (p pyxis) removeImage(s *Sandbox) error {
	if !p.awaitStep(s, removalTimeout) {
		_ = syscall.Kill(s.Leader.PID, syscall.SIGTERM) // it may have just exited
		p.awaitStep(s, 10*time.Second)
	}
	return s.killMembers()
}

// awaitStep reports whether srun ends within a time.
func (p pyxis) awaitStep(s *Sandbox, limit time.Duration) bool {
	deadline := time.Now().Add(limit)
	for s.leaderAlive() {
		if time.Now().After(deadline) {
			return false
		}
		_ = p.stop(s) // the runner may have only just started; the caller reports survivors
		time.Sleep(200 * time.Millisecond)
	}
	return true
}
