package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
)

var (
	inferencexDir  = flag.String("inferencex.dir", "", "an InferenceX checkout, whose scripts TestInferenceX runs")
	inferencexKeys = flag.String("inferencex.keys", "*", "the configs that TestInferenceX runs, as globs with commas between")
	inferencexEval = flag.Bool("inferencex.evals", false, "have TestInferenceX run each config's eval, and not its load")
)

// TestInferenceX takes one point of each single-node config through its unchanged script, to a stored result.
func TestInferenceX(t *testing.T) {
	if *inferencexDir == "" {
		t.Skip("run this with: make test-inferencex DIR=CHECKOUT")
	}
	testrig.Tool(t, "bwrap", "install bubblewrap")
	c := newCluster(t)
	evals := "--no-evals"
	if *inferencexEval {
		evals = "--all-evals"
	}
	selection := []string{
		"--inferencex-dir", *inferencexDir, "--config-keys", *inferencexKeys, "--single-node", "--trim-conc", evals,
		"--recipe", "script", "--skip-unsupported",
	}
	selection = append(selection, c.shortReplays(selection)...)
	for _, entry := range decode[[]submission.Coverage](c.run(append([]string{"coverage", "--json"}, selection...)...)) {
		if entry.Route == submission.RouteNone {
			t.Logf("%s is left out: %s", entry.Config, entry.Reason)
		}
	}
	c.run(append([]string{"submit"}, selection...)...).wants(0)
	chosen := c.keepOneJobOfEachConfig(byInterest)
	c.addScriptHosts(chosen)

	passed := 0
	tried := c.awaitFirstTries(slices.Clone(chosen))
	results := decode[[]job.Result](c.run("results", "s1", "--json"))
	for _, j := range tried {
		if failure := j.Attempts[0].Failure; failure != nil {
			t.Errorf("%s (%s) failed: %s\n%s", j.Config, j.Point.Shape(), failure.Message, c.lastLines(j))
		} else if problem := checkScriptResult(j, results); problem != "" {
			t.Errorf("%s (%s): %s\n%s", j.Config, j.Point.Shape(), problem, c.lastLines(j))
		} else {
			passed++
		}
	}
	t.Logf("%d of %d configs reached a stored result", passed, len(chosen))
}

// byInterest puts offload and a router last, since they take a script down its longer paths.
func byInterest(a, b job.Job) int {
	interest := func(j job.Job) (score int) {
		if j.Point.Backend != nil {
			score += 2
		}
		if j.Point.DPAttn {
			score++
		}
		return score
	}
	return cmp.Compare(interest(a), interest(b))
}

// keepOneJobOfEachConfig keeps the job that is greatest in some order, and cancels the others.
func (c *cluster) keepOneJobOfEachConfig(compare func(a, b job.Job) int) []job.Job {
	chosen := map[string]job.Job{}
	jobs := decode[[]job.Job](c.run("jobs", "s1", "--json"))
	for _, j := range jobs {
		if best, ok := chosen[j.Config]; !ok || compare(j, best) > 0 {
			chosen[j.Config] = j
		}
	}
	for _, j := range jobs {
		if chosen[j.Config].ID != j.ID {
			c.cancelJob(j.ID)
		}
	}
	return slices.Collect(maps.Values(chosen))
}

func (c *cluster) cancelJob(id job.ID) {
	if status, body := c.http(http.MethodPost, "/api/v1/jobs/"+id.String()+"/cancel", "{}"); status != http.StatusOK {
		c.t.Errorf("cancelling %s: %s", id, body)
	}
}

// addScriptHosts starts a host for each vendor, with the labels of all of that vendor's jobs.
func (c *cluster) addScriptHosts(jobs []job.Job) {
	labels := map[string][]string{}
	for _, j := range jobs {
		gpu := "b300"
		if strings.HasPrefix(j.Point.GPUType(), "mi") {
			gpu = "mi355x"
		}
		labels[gpu] = append(labels[gpu], "--label="+j.Point.Runner)
	}
	for gpu, flags := range labels {
		slices.Sort(flags)
		args := []string{"agent", c.t.TempDir(), "--gpu", gpu, "--scripts", "--", "--nats-url", c.natsURL, "--name", gpu}
		startDaemon(c.t, command("simfleet", append(args, slices.Compact(flags)...)...)).await(c.t, "registered")
	}
}

// awaitFirstTries returns the jobs once each has had an attempt. It cancels a job whose first attempt failed.
func (c *cluster) awaitFirstTries(waiting []job.Job) (tried []job.Job) {
	const longestQuiet = 5 * time.Minute
	lastEnd := time.Now()
	for tick := time.Tick(2 * time.Second); len(waiting) > 0; <-tick {
		latest := map[job.ID]job.Job{}
		for _, j := range decode[[]job.Job](c.run("jobs", "s1", "--json")) {
			latest[j.ID] = j
		}
		waiting = slices.DeleteFunc(waiting, func(j job.Job) bool {
			j = latest[j.ID]
			if len(j.Attempts) == 0 || j.Attempts[0].EndedAt == nil || j.Attempts[0].Open {
				return false
			}
			if !j.State.Ended() {
				c.cancelJob(j.ID)
			}
			tried = append(tried, j)
			lastEnd = time.Now()
			return true
		})
		if time.Since(lastEnd) > longestQuiet {
			c.t.Errorf("%d jobs did not end:\n%s", len(waiting), c.run("jobs", "s1").stdout)
			break
		}
	}
	return tried
}

// checkScriptResult says what a job's result lacks, or returns "".
func checkScriptResult(j job.Job, results []job.Result) string {
	i := slices.IndexFunc(results, func(r job.Result) bool { return r.Job == j.ID })
	if i < 0 {
		return "there is no result"
	}
	switch r := results[i]; {
	case r.Tree == "" || r.ScriptPath == "":
		return "the result does not name its script"
	case !slices.ContainsFunc(r.Environment.Commands, func(command string) bool { return strings.Contains(command, "port") }):
		return fmt.Sprintf("the result lacks the server's command: %q", r.Environment.Commands)
	case j.Point.EvalOnly && r.Summary.Eval == nil:
		return "the result has no score"
	case !j.Point.EvalOnly && r.Summary.JoulesPerToken == 0:
		return "the result has no energy figures"
	}
	return ""
}

func (c *cluster) lastLines(j job.Job) string {
	const shown = 25
	_, log := c.http(http.MethodGet, "/api/v1/attempts/"+string(j.Attempts[0].ID)+"/files/runner.log", "")
	lines := strings.Split(log, "\n")
	lines = lines[max(len(lines)-shown, 0):]
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%.250s", line)
	}
	return strings.Join(lines, "\n")
}

// shortReplays returns the options that cut a selection's replays short, unless it has no replay for them to affect.
func (c *cluster) shortReplays(selection []string) []string {
	short := []string{"--duration", "1", "--warmup-requests-per-lane", "0"}
	if c.run(slices.Concat([]string{"lint"}, selection, short)...).status != 0 {
		return nil
	}
	return short
}
