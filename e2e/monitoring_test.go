package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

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
		testrig.WantText(t, metrics, "\n# TYPE "+name+" ")
	}
}

// startPrometheus has one scrape a cluster, and returns it, or nil if it is not installed.
func startPrometheus(t *testing.T, c *cluster) *cluster {
	if _, err := exec.LookPath("prometheus"); err != nil {
		return nil
	}
	p, dir := &cluster{t: t, url: "http://" + freeAddress(t)}, t.TempDir()
	config := writeFile(t, filepath.Join(dir, "config.yaml"),
		fmt.Sprintf("scrape_configs: [{job_name: demo, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]",
			address(c.url)))
	startDaemon(t, exec.Command("prometheus", "--config.file", config, "--storage.tsdb.path", dir,
		"--web.listen-address", address(p.url)))
	return p
}

func wantGrafanaToShowSomething(t *testing.T, prometheus *cluster) {
	testrig.Tool(t, "prometheus", "apt-get install prometheus")
	prometheus.t = t
	dashboard, err := os.ReadFile(filepath.Join(testrig.Root(), "deploy", "grafana", "dashboard.json"))
	testrig.Check(t, err)
	queries := gjson.GetBytes(dashboard, "panels.#.targets.#.expr|@flatten").Array()
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query")
	}
	labelValues := regexp.MustCompile(`label_values\((\w+), (\w+)\)`)
	variable := gjson.GetBytes(dashboard, "templating.list.1.query").Str
	queries = append(queries, gjson.Result{Str: labelValues.ReplaceAllString(variable, `$1{$2!=""}`)})
	for _, q := range queries {
		form := url.Values{
			"query": {strings.NewReplacer("$pool", ".+", "$__range", "24h").Replace(q.Str)},
			"start": {fmt.Sprint(time.Now().Add(-10 * time.Minute).Unix())}, "end": {fmt.Sprint(time.Now().Unix())},
			"step": {"2"},
		}
		_, reply := prometheus.http(http.MethodGet, "/api/v1/query_range?"+form.Encode(), "")
		if gjson.Get(reply, "data.result.#").Int() == 0 {
			t.Errorf("%s gives %s", q.Str, reply)
		}
	}
}
