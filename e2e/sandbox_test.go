package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

// newSandboxHost returns a host with a kind of sandbox, and a function that counts its containers.
func (c *cluster) newSandboxHost(t *testing.T, kind job.SandboxKind) (h *host, containers func() int) {
	if kind == job.SandboxPodman {
		h = c.newHost("a", "b300")
		return h, h.usePodman(t)
	}
	h = c.newHost("a", "b300", "SLURM_JOB_ID=1")
	h.flags = append(h.flags, "--sandbox", string(kind))
	return h, func() int {
		unpacked, _ := os.ReadDir(filepath.Join(h.home, "enroot"))
		return len(unpacked)
	}
}

func (h *host) attemptDir(j job.Job) string {
	return filepath.Join(h.home, "attempts", string(j.Attempts[0].ID))
}

func sandboxName(t *testing.T, attemptDir string) string {
	return testrig.ReadJSON[struct{ Name string }](t, filepath.Join(attemptDir, "sandbox.json")).Name
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestServerOfADeletedAttemptIsDestroyed(t *testing.T) {
	for _, tc := range []struct {
		kind    job.SandboxKind
		deleted []string
		restart bool
	}{
		{kind: job.SandboxProcess, deleted: []string{"attempts"}, restart: true},
		{kind: job.SandboxEnroot, deleted: []string{"attempts"}},
		{kind: job.SandboxPyxis, deleted: []string{"attempts"}},
		{kind: job.SandboxPodman, deleted: []string{"attempts"}},
		// The released agent kept no second record.
		{kind: job.SandboxPyxis, deleted: []string{"attempts", "sandboxes"}},
		{kind: job.SandboxPodman, deleted: []string{"attempts", "sandboxes"}},
	} {
		t.Run(fmt.Sprint(tc.kind, "-", len(tc.deleted)), func(t *testing.T) {
			c := newCluster(t)
			h, containers := c.newSandboxHost(t, tc.kind)
			h.start()
			c.run(c.sweep(600, bare)...).wants(0)
			ownShm := filepath.Join("/dev/shm", sandboxName(t, h.attemptDir(c.awaitJob("j1", "measure", inWorkload))))
			c.run("nodes", "a").wants(0, string(tc.kind))
			h.kill()
			c.run("cancel", "j1").wants(0)
			for _, name := range tc.deleted {
				testrig.Check(t, os.Rename(filepath.Join(h.home, name), filepath.Join(t.TempDir(), name)))
			}
			if len(processesOf(t, h.home, nil)) == 0 {
				t.Fatal("nothing was left running, so there is nothing to test")
			}
			if tc.restart {
				h.start()
			} else {
				h.run("clean").wants(0, "whose directory is gone")
			}
			h.wantNoProcesses()
			if containers() > 0 || exists(ownShm) {
				t.Errorf("%d containers are left, and %s is there: %v", containers(), ownShm, exists(ownShm))
			}
		})
	}
}

func TestCrashedServersSharedMemoryGoesWithItsAttempt(t *testing.T) {
	if !exists("/dev/shm") {
		t.Skip("this system has no /dev/shm")
	}
	for name, tc := range map[string]struct {
		kind  job.SandboxKind
		flags []string
	}{
		"process":        {kind: job.SandboxProcess},
		"process-shared": {kind: job.SandboxProcess, flags: []string{"--env", "SCRATCH=/dev/shm/scratch"}},
		"podman":         {kind: job.SandboxPodman},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			h, _ := c.newSandboxHost(t, tc.kind)
			h.flags = append(h.flags, tc.flags...)
			h.start()
			pool, bystander := "/dev/shm/vllm_offload_"+rand.Text()+".mmap", "/dev/shm/notes-"+rand.Text()
			t.Cleanup(func() {
				os.Remove(pool)
				os.Remove(bystander)
			})
			server := h.shellServer(t, "echo pool >"+pool+" && echo wrote\nexit 1")
			c.run(append(c.withRecipe(c.sweep(1, bare), server), "--keep", "1h")...).wants(0)
			testrig.Eventually(t, "the pool to be written", func() bool {
				return strings.Contains(c.run("logs", "j1").stdout, "wrote")
			})
			writeFile(t, bystander, "")
			c.run("cancel", "j1").wants(0)
			c.awaitJob("j1", "free its node", ended)
			if exists(pool) || !exists(bystander) {
				t.Errorf("the pool is there: %v; the file of someone else is there: %v", exists(pool),
					exists(bystander))
			}
		})
	}
}

// shellServer returns a recipe whose server is a script. The shell is put where a container sees it too.
func (h *host) shellServer(t *testing.T, script string) (recipe string) {
	shell := filepath.Join(h.home, "bin", "shell")
	execute(t, exec.Command("cp", "/bin/sh", shell)).wants(0)
	return fmt.Sprintf("command: [%q]", writeFile(t, shell+"-server", "#!"+shell+"\n"+script+"\n"))
}

// Under Docker, root in the container makes the files, and an agent that is not root has to prune them.
func TestContainersFilesEndUpWithTheDirectorysOwner(t *testing.T) {
	const nobody = "65534"
	c := newCluster(t)
	h, _ := c.newSandboxHost(t, job.SandboxPodman)
	h.start()
	for i, end := range []string{"cancelled", "killed"} {
		id := fmt.Sprint("j", i+1)
		c.run(c.sweep(600, bare)...).wants(0)
		dir := h.attemptDir(c.awaitJob(id, "measure", inWorkload))
		execute(t, exec.Command("chown", nobody, dir)).wants(0)
		if end == "killed" {
			h.kill()
			h.run("clean").wants(0)
		} else {
			c.run("cancel", id).wants(0)
			c.awaitJob(id, "end", ended)
		}
		written := []string{filepath.Join(dir, "files"), filepath.Join(dir, "out", "server.log")}
		if roots := execute(t, exec.Command("find",
			append(written, "!", "-uid", nobody)...)).wants(0).stdout; roots != "" {
			t.Errorf("after the runner was %s, these are still root's:\n%s", end, roots)
		}
	}
}
