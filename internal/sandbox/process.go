// Package sandbox starts, finds and destroys the processes of an attempt.
package sandbox

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"gpusweep/internal/process"
	"gpusweep/internal/runner"
)

const (
	recordFile = "sandbox.json"
	nameVar    = "GPUSWEEP_SANDBOX_NAME"
)

// A Process sandbox runs the attempt straight on the host, in a session of its
// own. It ignores the image: the engine is whatever is on PATH.
//
// Its members are found three ways, as each has a hole: by a variable, which a
// process can overwrite; by session, which it can leave; and by descent.
type Process struct {
	Name string `json:"name"`
	Boot string `json:"boot"`
	// Leader is the runner, once it has started.
	Leader process.Info `json:"leader"`
}

// Start runs `agent exec` on the directory, detached. The sandbox is recorded
// first, so that no crash can leave processes that nobody knows of.
func Start(agent string, dir runner.Dir) (*Process, error) {
	s := &Process{Name: rand.Text(), Boot: process.BootID()}
	if err := runner.WriteJSON(dir.Path(recordFile), s); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(dir.Path(runner.OutputDir, runner.Log), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(agent, "exec", string(dir))
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	// The agent's own settings, its NATS credentials among them, are not the job's.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GPUSWEEP_") }), nameVar+"="+s.Name)
	leader, err := process.Start(cmd)
	if err != nil {
		return nil, err
	}
	s.Leader, _ = process.Lookup(leader.PID())
	_ = runner.WriteJSON(dir.Path(recordFile), s) // without it, the variable and descent still find the members
	return s, nil
}

// Find returns the sandbox that was started on the directory, or nil.
func Find(dir runner.Dir) (*Process, error) {
	s, err := runner.ReadJSON[*Process](dir.Path(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return s, err
}

// Rebooted reports whether the host has restarted since the sandbox started.
func (s *Process) Rebooted() bool { return s.Boot != process.BootID() }

// Empty reports whether the sandbox is known to have no process.
func (s *Process) Empty() bool {
	pids, err := process.Find(s.members())
	return err == nil && len(pids) == 0
}

// Destroy kills every process in the sandbox, and reports survivors.
func (s *Process) Destroy() error { return process.KillAll(s.members()) }

func (s *Process) members() func(process.Info) bool {
	now, alive := process.Lookup(s.Leader.PID)
	ourSession := s.Leader.PID != 0 && !s.Rebooted() && (!alive || now.Started == s.Leader.Started)
	return func(p process.Info) bool {
		return ourSession && p.Session == s.Leader.PID || p.HasEnv(nameVar+"="+s.Name)
	}
}
