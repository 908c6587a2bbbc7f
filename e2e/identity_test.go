package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

func TestAgentOnACopyOfAWorkDirectoryIsRefused(t *testing.T) {
	c := newCluster(t)
	h := c.addHost("a", "b300")
	c.run(c.sweep(600, plain)...).wants(0)
	c.awaitJob("j1", "measure", inWorkload)

	clone := *h
	clone.home = filepath.Join(t.TempDir(), "clone")
	_ = exec.Command("cp", "-a", h.home, clone.home).Run() // a file that the job removes meanwhile does not matter
	clone.run(append([]string{"run", "--nats-url", c.natsURL, "--name", "a"}, clone.flags...)...).
		wants(1, "another agent is online as a", "cloned disk")

	h.kill()
	h.start()
	if strings.Contains(h.log(), "waiting to register") {
		t.Errorf("the restarted agent had to wait:\n%s", h.log())
	}
	h.await(t, "attending")
	if j := get[job.Job](c, "/jobs/j1"); len(j.Attempts) != 1 || j.Attempts[0].State != job.AttemptRunning {
		t.Errorf("the job did not carry on in its one attempt: %+v", j.Attempts)
	}
}

// failOnce runs a shell script as a job's server, and returns the first attempt once that has closed.
func failOnce(c *cluster, script string) api.AttemptDetail {
	server := writeFile(c.t, filepath.Join(c.t.TempDir(), "server.sh"), "#!/bin/sh\n"+script+"\nexit 1\n")
	c.run(c.withRecipe(c.sweep(1, bare), "command: ["+server+"]")...).wants(0)
	j := c.awaitJob("j1", "fail once", func(j job.Job) bool { return len(j.Attempts) > 0 && !j.Attempts[0].Open })
	c.run("cancel", "s1")
	return get[api.AttemptDetail](c, "/attempts/"+string(j.Attempts[0].ID))
}

func TestFailureShowsNoSecretInAnyEncoding(t *testing.T) {
	c := newCluster(t)
	h := c.newHost("a", "b300")
	secrets := writeFile(t, filepath.Join(t.TempDir(), "secrets"), "LICENCE=Tr0ub4dor&3xyz\n")
	testrig.Check(t, os.Chmod(secrets, 0o600))
	h.flags = append(h.flags, "--secrets", secrets)
	h.start()
	attempt := failOnce(c, `echo "ValueError: the key $LICENCE is refused at /login?key=Tr0ub4dor%263xyz"`)
	testrig.WantText(t, attempt.Failure.Evidence, "the key ************** is refused at /login?key=****************")

	paths := []string{"/api/v1/jobs/j1", "/api/v1/crashes", "/attempts/" + string(attempt.ID)}
	for _, file := range attempt.Files {
		paths = append(paths, "/api/v1/attempts/"+string(attempt.ID)+"/files/"+file.Name)
	}
	for _, path := range paths {
		if status, body := c.http(http.MethodGet, path, ""); status != http.StatusOK ||
			strings.Contains(body, "Tr0ub4dor") {
			t.Errorf("GET %s: %d %s", path, status, body)
		}
	}
}
