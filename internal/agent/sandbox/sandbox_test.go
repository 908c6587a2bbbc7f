package sandbox

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/staging"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/process"
	"gpusweep/internal/testrig"
)

// TestMain lets the test binary stand in for `agent exec DIR`, as a runner that never ends.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == execCommand {
		_ = exec.Command("sleep", "600").Run()
		return
	}
	m.Run()
}

func newAttempt(t *testing.T, workDir, id string) rundir.Dir {
	t.Helper()
	dir := rundir.Dir(filepath.Join(workDir, rundir.AttemptsDir, id))
	testrig.Check(t, os.MkdirAll(dir.Path(rundir.OutputDir), 0o755))
	testrig.Check(t, rundir.WriteJSON(dir.Path(rundir.PlanFile), plan.Plan{}))
	return dir
}

func startAttempt(t *testing.T, workDir, id string) *Sandbox {
	t.Helper()
	dir := newAttempt(t, workDir, id)
	c := Config{Kind: job.SandboxProcess}
	testrig.Check(t, c.Start(t.Context(), os.Args[0], dir, staging.Site{}))
	s, err := Find(dir)
	testrig.Check(t, err)
	t.Cleanup(func() { testrig.Check(t, s.Destroy()) })
	return s
}

func TestEveryKindIsImplemented(t *testing.T) {
	for _, name := range job.SandboxKinds {
		if kinds[name] == nil {
			t.Errorf("%s is missing", name)
		}
	}
	dir := newAttempt(t, t.TempDir(), "a")
	testrig.Check(t, os.WriteFile(dir.Path(rundir.SandboxFile), []byte(`{"kind": "vm"}`), 0o644))
	_, err := Find(dir)
	testrig.WantError(t, err, `unknown kind "vm"`)
}

func TestRecordOfTheReleasedAgentIsDestroyed(t *testing.T) {
	const record = `{"kind": "process", "name": %q, "boot": %q,
		"leader": {"PID": %[3]d, "Parent": 1, "Session": %[3]d, "Started": %d}}`
	for name, tc := range map[string]struct {
		boot    string
		later   uint64
		spareIt bool
	}{
		"its leader":                 {boot: process.BootID()},
		"the same id after a reboot": {boot: "earlier", spareIt: true},
		"the same id, used again":    {boot: process.BootID(), later: 1, spareIt: true},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command("sleep", "600")
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			p, err := process.Start(cmd)
			testrig.Check(t, err)
			defer p.Stop(syscall.SIGKILL, 0)
			leader, _ := process.Lookup(p.PID())
			dir := newAttempt(t, t.TempDir(), "a")
			text := fmt.Sprintf(record, namePrefix+rand.Text(), tc.boot, leader.PID, leader.Started+tc.later)
			testrig.Check(t, os.WriteFile(dir.Path(rundir.SandboxFile), []byte(text), 0o644))

			s, err := Find(dir)
			testrig.Check(t, err)
			testrig.Check(t, s.Destroy())
			if _, alive := process.Lookup(p.PID()); alive != tc.spareIt {
				t.Errorf("the process is alive: %v", alive)
			}
		})
	}
}

func TestStraysAreDestroyedAndNothingElse(t *testing.T) {
	for name, deleted := range map[string][]string{
		"by the record's copy": {"attempts/stray"},
		"by the processes":     {"attempts/stray", copiesDir},
	} {
		t.Run(name, func(t *testing.T) {
			workDir := t.TempDir()
			stray := startAttempt(t, workDir, "stray")
			running := startAttempt(t, workDir, "running")
			// A pilot's work directory is inside the site's.
			others := startAttempt(t, filepath.Join(workDir, "host2"), "stray")
			for _, path := range append(deleted, "host2/attempts") {
				testrig.Check(t, os.RemoveAll(filepath.Join(workDir, path)))
			}
			link := filepath.Join(t.TempDir(), "link")
			testrig.Check(t, os.Symlink(workDir, link))

			testrig.Check(t, DestroyStrays(link))
			if !stray.Empty() || exists(stray.copyPath()) {
				t.Error("the stray or its record is left")
			}
			if running.Empty() {
				t.Error("an attempt that has its directory was destroyed")
			}
			if others.Empty() {
				t.Error("another agent's stray was destroyed")
			}
		})
	}
}

func TestCopiedWorkDirDoesNotOwnTheOriginalsStrays(t *testing.T) {
	workDir, clone := t.TempDir(), t.TempDir()
	stray := startAttempt(t, workDir, "stray")
	testrig.Check(t, os.RemoveAll(string(stray.dir)))
	testrig.Check(t, os.CopyFS(clone, os.DirFS(workDir)))
	testrig.Check(t, DestroyStrays(clone))
	if stray.Empty() {
		t.Error("the copy's agent destroyed it")
	}
}

func TestLeadersAreRecognised(t *testing.T) {
	example := func(kind job.SandboxKind) *launch { return exampleLaunch(Config{Kind: kind}, nil) }
	for _, tc := range []struct {
		args []string
		want job.SandboxKind
	}{
		{strings.Fields("/bin/agent exec /a"), job.SandboxProcess},
		{docker.command(example(job.SandboxDocker), "i"), job.SandboxDocker},
		{podman.command(example(job.SandboxPodman), "i"), job.SandboxPodman},
		{Import{}.thenRun("/bin/agent", enroot{}.command(example(job.SandboxEnroot))), job.SandboxEnroot},
		{[]string{agentInside, "exec", "/a"}, job.SandboxEnroot},
		{pyxis{}.command(example(job.SandboxPyxis)), job.SandboxPyxis},
		{strings.Fields("vllm serve /a"), ""},
		{nil, ""},
	} {
		if kind, dir := recogniseLeader(tc.args); kind != tc.want || kind != "" && dir != "/a" {
			t.Errorf("%q leads %q in %q, want %q", tc.args, kind, dir, tc.want)
		}
	}
}
