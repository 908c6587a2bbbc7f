package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpusweep/internal/testrig"
)

func TestOrchestratorIsNotReadyWhileItsDatabaseHasNoRoom(t *testing.T) {
	if !inNamespaces(t, "--mount") {
		return
	}
	disk := filepath.Join(t.TempDir(), "disk")
	execute(t, exec.Command("mount", "--mkdir", "-t", "tmpfs", "-o", "size=120m,mode=755", "tmpfs", disk)).wants(0)
	t.Cleanup(func() { execute(t, exec.Command("umount", disk)).wants(0) })
	c := &cluster{t: t, dir: disk, url: "127.0.0.1:0", natsURL: "127.0.0.1:0"}
	c.serve()
	await := func(status int, reason, metric string) {
		testrig.Eventually(t, metric, func() bool {
			got, body := c.http(http.MethodGet, "/readyz", "")
			_, metrics := c.http(http.MethodGet, "/metrics", "")
			return got == status && strings.Contains(body, reason) && strings.Contains(metrics, metric)
		})
	}
	await(http.StatusOK, "ok", "gpusweep_database_up 1")

	filler := filepath.Join(disk, "filler")
	execute(t, exec.Command("cp", "/dev/zero", filler)).wants(1, "No space left")
	await(http.StatusServiceUnavailable, "No space left on device", "gpusweep_database_up 0")

	testrig.Check(t, os.Remove(filler))
	await(http.StatusOK, "ok", "gpusweep_database_up 1")
}
