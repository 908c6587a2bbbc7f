// Package sandbox starts, finds and destroys the processes of an attempt.
package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/runner"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/process"
)

// The kinds of sandbox.
const (
	// Process runs straight on the host. It ignores the image: the engine is whatever is on PATH.
	Process = "process"
	Docker  = "docker"
	Podman  = "podman"
	Enroot  = "enroot"
	// Pyxis is enroot as a step of the Slurm job that the agent runs in.
	Pyxis = "pyxis"
)

const (
	nameVar = "GPUSWEEP_SANDBOX_NAME"
)

// A Sandbox is a session on the host, led by the runner or by the container
// engine's client, and that engine's container if there is one.
//
// The session's members are found three ways, as each has a hole: by a
// variable, which a process can overwrite; by session, which it can leave; and
// by descent.
type Sandbox struct {
	Kind   job.SandboxKind `json:"kind"`
	Name   string          `json:"name"`
	Boot   string          `json:"boot"`
	Leader process.Info    `json:"leader"`
	// Squash is the image's file, under enroot and pyxis.
	Squash string `json:"squash,omitempty"`

	dir rundir.Dir
}

// Start runs `agent exec` on the directory, detached. The sandbox is recorded
// first, so that no crash can leave processes that nobody knows of.
func (c Config) Start(ctx context.Context, agent string, dir rundir.Dir, image string, site runner.Site) error {
	s := &Sandbox{Kind: c.Kind, Name: "gpusweep-" + strings.ToLower(rand.Text()), Boot: process.BootID(), dir: dir}
	if s.Unpacked() {
		s.Squash = c.squashFile(image)
	}
	if err := rundir.WriteJSON(dir.Path(rundir.SandboxFile), s); err != nil {
		return err
	}
	l := c.launch(s, agent, dir, image, site)
	argv, err := l.command(ctx)
	if err != nil {
		return err
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	log, err := os.OpenFile(dir.Path(rundir.OutputDir, journal.RunnerLog), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	// The agent's own settings, its NATS credentials among them, are not the job's.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GPUSWEEP_") }), l.env...)
	leader, err := process.Start(cmd)
	if err != nil {
		return err
	}
	s.Leader, _ = process.Lookup(leader.PID())
	_ = rundir.WriteJSON(dir.Path(rundir.SandboxFile), s) // without it, the variable and descent still find the members
	return nil
}

// Find returns the sandbox that was started on the directory, or nil.
func Find(dir rundir.Dir) (*Sandbox, error) {
	s, err := rundir.ReadJSON[*Sandbox](dir.Path(rundir.SandboxFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if s != nil {
		s.dir = dir
	}
	return s, err
}

// StartLimit is how long the runner may take to show itself.
func (s *Sandbox) StartLimit() time.Duration {
	if s.Kind == Process {
		return time.Minute
	}
	return 2 * time.Hour // an engine's image is tens of gigabytes
}

// Rebooted reports whether the host has restarted since the sandbox started.
func (s *Sandbox) Rebooted() bool { return s.Boot != process.BootID() }

func (s *Sandbox) leaderAlive() bool {
	leader, alive := process.Lookup(s.Leader.PID)
	return alive && leader.Started == s.Leader.Started && !s.Rebooted()
}

// Empty reports whether the session is known to have no process.
func (s *Sandbox) Empty() bool {
	if s.leaderAlive() {
		return false
	}
	pids, err := process.Find(s.members())
	return err == nil && len(pids) == 0
}

// Unpacked reports whether the sandbox has a copy of its image, which can take Destroy minutes to remove.
func (s *Sandbox) Unpacked() bool { return s.Kind == Enroot || s.Kind == Pyxis }

// Stop is Destroy, but leaves an unpacked image for a later Destroy.
func (s *Sandbox) Stop() error {
	switch s.Kind {
	case Enroot:
		return process.KillAll(s.members())
	case Pyxis:
		return s.stopStep()
	}
	return s.Destroy()
}

// Destroy kills everything in the sandbox, and reports survivors.
func (s *Sandbox) Destroy() error {
	switch s.Kind {
	case Process:
		return process.KillAll(s.members())
	case Pyxis:
		s.awaitStep()
		return process.KillAll(s.members())
	case Enroot:
		return cmp.Or(s.Stop(), s.removeRootFS())
	}
	// The engine gets to clean up first. Its client may still be pulling the
	// image, and make the container only now, hence the second removal.
	_ = s.removeContainer()
	return errors.Join(process.KillAll(s.members()), s.removeContainer())
}

// Digest returns that of the image that the sandbox runs, or "". It must precede Destroy.
func (s *Sandbox) Digest(ctx context.Context) string {
	switch s.Kind {
	case Docker, Podman:
		return s.containerDigest(ctx)
	case Enroot, Pyxis:
		origin, _ := rundir.ReadJSON[squashOrigin](s.Squash + originSuffix) // unknown stays ""
		return origin.Digest
	}
	return ""
}

// Enter returns the command that runs argv in the sandbox.
func (s *Sandbox) Enter(argv []string, terminal bool) (*exec.Cmd, error) {
	dir := s.dir
	if !dir.Alive() {
		return nil, errors.New("its sandbox is gone; submit --keep holds one open")
	}
	var enter []string
	switch s.Kind {
	case Docker, Podman:
		enter = []string{string(s.Kind), "exec", "--interactive", fmt.Sprint("--tty=", terminal), "--workdir", string(dir), s.Name}
	case Enroot, Pyxis:
		pid, err := rundir.ReadJSON[int](dir.Path(rundir.PIDFile)) // enroot leaves the host's process ids in view
		if err != nil {
			return nil, err
		}
		enter = []string{Enroot, "exec", strconv.Itoa(pid)}
	}
	argv = append(enter, argv...)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = string(dir), append(os.Environ(), nameVar+"="+s.Name) // so that it ends with the sandbox
	return cmd, nil
}

func (s *Sandbox) members() func(process.Info) bool {
	now, alive := process.Lookup(s.Leader.PID)
	ourSession := s.Leader.PID != 0 && !s.Rebooted() && (!alive || now.Started == s.Leader.Started)
	return func(p process.Info) bool {
		return ourSession && p.Session == s.Leader.PID || p.HasEnv(nameVar+"="+s.Name)
	}
}
