package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

// commitAll makes a directory a git repository, with its files tagged v1.0.
func commitAll(t *testing.T, dir string) {
	testrig.Tool(t, "git", "your package manager has it")
	for _, args := range []string{"init -q", "add .", "-c user.name=test -c user.email=test@localhost commit -qm files", "tag v1.0"} {
		execute(t, exec.Command("git", append([]string{"-C", dir}, strings.Fields(args)...)...)).wants(0)
	}
}

func TestPullRequestRunsOnlyWhatItAppends(t *testing.T) {
	c := newCluster(t)
	c.addHost("a", "b300")
	args := c.sweep(1, plain)
	master, dir := args[2], filepath.Dir(args[2])
	const history = "- config-keys: [test]\n  description: [first]\n  pr-link: https://github.com/org/repo/pull/1\n"
	log := writeFile(t, filepath.Join(dir, "perf-changelog.yaml"), history)
	commitAll(t, dir)
	policy := writeFile(t, filepath.Join(dir, "ci-priority.yaml"), "{version: 1, base-score: 1, adjustments: {agentic: 0.5, event: {push: 2}}}")
	args = append(args, "--changelog", log, "--base", "v1.0", "--priority-file", policy, "--event", "push")
	c.run(args...).wants(1, "no new entry")

	text, err := os.ReadFile(master)
	testrig.Check(t, err)
	writeFile(t, master, strings.Replace(string(text), "[2]", "[2, 3, 4]", 1))
	const entry = "\n- config-keys: [test]\n  description: [more points]\n  append-only: true\n  pr-link: "
	writeFile(t, log, history+entry+"PLACEHOLDER\n")
	c.run(append([]string{"lint"}, args[1:]...)...).wants(1, "perf-changelog.yaml:8:", "PLACEHOLDER")

	writeFile(t, log, history+entry+"https://github.com/org/repo/pull/2\n")
	c.run(append(args, "--canary", "--dry-run")...).wants(0, "run first, as the canary", "3.5", "2 points, about 0.7 node-hours")
	c.run(append(args, "--canary", "--fail-fast", "--watch")...).wants(0, "s1 succeeded: 2 succeeded")
	c.run("sweeps", "s1").wants(0, "more points", "pull/2", "-dirty")
}

func TestResultsAreReusedComparedAndPublished(t *testing.T) {
	c := newCluster(t)
	h := c.addHost("a", "b300")
	args := slices.Clip(c.sweep(2, plain))
	reusable := func() bool {
		return decode[api.Preview](c.run(append(args, "--reuse", "--dry-run", "--json")...)).Points[0].Reuses != nil
	}
	c.run(append(args, "--watch")...).wants(0)
	if reusable() {
		t.Error("a simulated result would be reused")
	}

	// To the orchestrator, a host without the label is a real one. This one is slow, too.
	h.kill()
	h.flags = []string{"--label", "cluster:b300-nv", "--dram-gb", "3000"}
	h.env = append(h.env, "SIMFLEET_FAULT=slow")
	h.start()
	c.run(append(args, "--watch")...).wants(0)
	c.forgetFlags()
	c.run("results", "compare", "s1", "s2", "--threshold", "5", "--format", "markdown").
		wants(1, "| j1 | j2 |", "SIMULATED", "1 point without a baseline", "is marked simulated, and j2 is not")

	c.run("results", "s2").wants(0, "staged")
	if reusable() {
		t.Error("a result that did not run in its image would be reused")
	}
	c.pretendResultsRanInTheirImages()
	c.run(append(args, "--reuse", "--watch")...).wants(0, "j3 reuses the result of j2 in s2", "vllm is a tag")
	c.run("results", "compare", "s2", "s3", "--threshold", "0").wants(0, "holds")

	export := []string{"results", "s1", "--format", "inferencex", "--out", t.TempDir()}
	c.run(export...).wants(1, "simulated, shortened", "not replayed by AIPerf")
	path := c.run(append(export, "--allow-unofficial")...).wants(0, "bmk_agentic_test_tp8_conc2_j1_simulated").stdout
	if a := testrig.ReadJSON[measure.Aggregate](t, strings.TrimSpace(path)); a.Successful == 0 {
		t.Errorf("exported %+v", a)
	}
	c.run("results", "--format", "csv").wants(0, "s2,j2,a,test,org/Kimi-K2.6")

	c.run("publish", "s2").wants(1, "marked shortened")
	c.run("publish", "s2", "--force").wants(0, "Published")
	if published := decode[[]job.Result](c.run("results", "--published", "--json")); len(published) != 1 || published[0].Job != 2 {
		t.Errorf("published %+v", published)
	}
	c.run("results", "compare", "published", "s2").wants(0, "+0.0%")

	pgtest.Exec(t, c.databaseURL(), `UPDATE attempts SET simulated = false`)
	c.run("results", "compare", "s1", "s2", "--threshold", "5").wants(1, "1 point fell by more than 5%")
	c.run("results", "compare", "published", "s1", "--threshold", "5").wants(0, "holds")
	c.run("results", "report", "s1", "s2", "--out", "-").wants(0, "Change since s1", "Marked shortened", "vllm serve")
}

// forgetFlags clears the warnings that a busy machine can give to any result.
func (c *cluster) forgetFlags() {
	pgtest.Exec(c.t, c.databaseURL(), `UPDATE results SET warnings = '{}', summary = summary #- '{work,differs}'`)
}
