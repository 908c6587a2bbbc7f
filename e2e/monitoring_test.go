package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpusweep/internal/testrig"
)

func TestAlertsFireAndUseOnlyRealMetrics(t *testing.T) {
	promtool, dir := testrig.Tool(t, "promtool", "apt-get install prometheus"), filepath.Join(testrig.Root(), "deploy")
	c := newCluster(t)
	execute(t, exec.Command(promtool, "test", "rules", filepath.Join(dir, "alerts_test.yaml"))).wants(0)

	c.addHost("a", "b300")
	c.run(append(c.sweep(1, plain), "--exclude-nodes", "a")...).wants(0) // so that a job stays queued
	_, metrics := c.http(http.MethodGet, "/metrics", "")
	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(metrics)
	execute(t, check).wants(0)
	rules, err := os.ReadFile(filepath.Join(dir, "alerts.yaml"))
	testrig.Check(t, err)
	for _, name := range regexp.MustCompile(`gpusweep_\w+`).FindAllString(string(rules), -1) {
		testrig.WantText(t, metrics, "\n"+name+"{")
	}
}
