package sandbox

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/process"
)

// A stray is a sandbox whose attempt directory has been deleted, record and
// all. Its server would run on beside the job's next attempt. Strays are found
// by a copy of the record, which also leads to a container or an unpacked image
// that has no process left. When that copy is gone too, or the sandbox is from
// a release that made none, they are found by their processes.

// copiesDir, in the work directory, has a copy of each record until its sandbox is destroyed.
const copiesDir = "sandboxes"

type recordCopy struct {
	Sandbox
	Dir rundir.Dir `json:"dir"`
}

// copyPath returns where the record's copy goes, or "" if the directory is not an attempt's.
func (s *Sandbox) copyPath() string {
	workDir, ok := s.dir.WorkDir()
	if !ok {
		return ""
	}
	return filepath.Join(workDir, copiesDir, s.Name+".json")
}

func (s *Sandbox) saveCopy() error {
	path := s.copyPath()
	if path == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return rundir.WriteJSON(path, recordCopy{Sandbox: *s, Dir: s.dir})
}

func (s *Sandbox) removeCopy() {
	if path := s.copyPath(); path != "" {
		_ = os.Remove(path) // one that stays leads only to a second Destroy
	}
}

// DestroyStrays destroys the sandboxes that were started from a work directory
// and whose attempt directories are gone. It touches no other work directory's.
func DestroyStrays(workDir string) error {
	table, err := process.List()
	if err != nil {
		return err
	}
	known := runningSandboxes(table)
	for _, s := range recordedSandboxes(workDir) {
		known[s.Name] = s
	}
	var errs []error
	for _, s := range known {
		if !s.startedFrom(workDir) || !s.isStray() {
			continue
		}
		slog.Warn("destroying a sandbox whose directory is gone", "dir", s.dir, "kind", s.Kind)
		if err := s.Destroy(); err != nil {
			errs = append(errs, fmt.Errorf("the sandbox of the deleted %s: %w", s.dir, err))
		}
	}
	return errors.Join(errs...)
}

func recordedSandboxes(workDir string) []*Sandbox {
	var found []*Sandbox
	entries, _ := os.ReadDir(filepath.Join(workDir, copiesDir)) // none, before the first attempt
	for _, entry := range entries {
		record, err := rundir.ReadJSON[recordCopy](filepath.Join(workDir, copiesDir, entry.Name()))
		if err != nil || record.kind() == nil {
			continue // its processes can still give it away
		}
		record.dir = record.Dir
		found = append(found, &record.Sandbox)
	}
	return found
}

// runningSandboxes works out from their processes what sandboxes there are, by name.
func runningSandboxes(table []process.Info) map[string]*Sandbox {
	found := map[string]*Sandbox{}
	for _, p := range table {
		if p.PID != p.Session {
			continue // every sandbox has a process that leads a session
		}
		kind, dir := recogniseLeader(p.Args())
		if kind == "" {
			continue
		}
		// In another agent's container, the same path can be another directory.
		name := p.Getenv(nameVar)
		if !strings.HasPrefix(name, namePrefix) || !p.SharesPIDs() {
			continue
		}
		if other := found[name]; other != nil && other.Leader.Started <= p.Started {
			continue // under pyxis, the runner has a session too, but starts after srun
		}
		found[name] = &Sandbox{Kind: kind, Name: name, Boot: process.BootID(), Leader: p, dir: dir}
	}
	return found
}

// recogniseLeader returns the kind and the directory of the sandbox that a command line leads, or "".
func recogniseLeader(args []string) (job.SandboxKind, rundir.Dir) {
	if len(args) < 3 || args[len(args)-2] != execCommand {
		return "", ""
	}
	dir := rundir.Dir(args[len(args)-1])
	switch program := filepath.Base(args[0]); {
	case program == docker.name:
		return job.SandboxDocker, dir
	case program == podman.name:
		return job.SandboxPodman, dir
	case program == "srun":
		return job.SandboxPyxis, dir
	case args[0] == agentInside, isImport(args):
		return job.SandboxEnroot, dir // until its import ends, a pyxis sandbox has nothing more to destroy
	}
	return job.SandboxProcess, dir
}

// startedFrom reports whether the sandbox's directory was one of a work directory's attempts.
func (s *Sandbox) startedFrom(workDir string) bool {
	origin, ok := s.dir.WorkDir()
	if !ok {
		return false
	}
	// The two may be spelt differently, as through a link.
	theirs, theirErr := os.Stat(origin)
	ours, ourErr := os.Stat(workDir)
	return theirErr == nil && ourErr == nil && os.SameFile(theirs, ours)
}

func (s *Sandbox) isStray() bool {
	recorded, err := Find(s.dir)
	if err != nil {
		return false // a record that cannot be read now may be read later
	}
	return recorded == nil || recorded.Name != s.Name
}
