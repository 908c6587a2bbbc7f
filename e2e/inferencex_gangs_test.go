package e2e

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
)

var srtSlurmDir = flag.String("inferencex.srt-slurm", "", "a clone of srt-slurm, with which TestInferenceXGangs runs the multi-node configs")

// largestGang is the most hosts that any of InferenceX's rows takes.
const largestGang = 18

// TestInferenceXGangs takes the smallest row of each multi-node config to a stored result, on hosts that each have a network namespace.
func TestInferenceXGangs(t *testing.T) {
	if *srtSlurmDir == "" {
		t.Skip("run this with: make test-inferencex-gangs DIR=CHECKOUT SRT_SLURM_DIR=CLONE")
	}
	if os.Getenv(binariesVar) == "" {
		runAtLengthInNamespaces(t)
		return
	}
	pretendAMDHosts(t)
	f := startFabric(t, "b300", largestGang)
	evals := "--no-evals"
	if *inferencexEval {
		evals = "--evals-only"
	}
	selection := []string{
		"--inferencex-dir", *inferencexDir, "--srt-slurm-dir", *srtSlurmDir, "--config-keys", *inferencexKeys, "--multi-node", evals,
		"--skip-unsupported",
	}
	selection = append(selection, f.shortReplays(selection)...)
	for _, entry := range decode[[]submission.Coverage](f.run(append([]string{"coverage", "--json"}, selection...)...)) {
		if entry.Route == submission.RouteNone {
			t.Logf("%d points of %s are left out: %s", entry.Points, entry.Config, entry.Reason)
		}
	}
	f.run(append([]string{"submit", "--vary", "conc=2"}, selection...)...).wants(0)
	chosen := f.keepOneJobOfEachConfig(func(a, b job.Job) int { return cmp.Compare(b.Demand().Hosts(), a.Demand().Hosts()) })

	var labels []string
	for _, j := range chosen {
		labels = append(labels, "--label="+j.Point.Runner)
	}
	slices.Sort(labels)
	labels = slices.Compact(labels)
	for _, h := range f.hosts {
		h.flags = append(h.flags, labels...)
		h.useReal("mpirun", "orted", "sh")
		h.passOver("bash", "cp", "test") // setup scripts and Dynamo's build would change this machine
	}
	f.start()

	passed := 0
	for _, j := range f.awaitFirstTries(slices.Clone(chosen)) {
		if j.State == job.Succeeded {
			passed++
		} else {
			t.Errorf("%s (%s) is %s:\n%s%s", j.Config, j.Point.Shape(), j.State, f.run("gangs", j.ID.String()).stdout, f.lastLines(j))
		}
	}
	for _, r := range decode[[]job.Result](f.run("results", "s1", "--json")) {
		if len(r.Warnings) > 0 {
			t.Logf("%s is flagged: %s", r.Config, strings.Join(r.Warnings, "; "))
		}
	}
	t.Logf("%d of %d configs reached a stored result", passed, len(chosen))
	f.wantNothingLeft()
}

// runAtLengthInNamespaces is like inNamespaces, but passes the flags on, shows the output as it comes, and sets no time limit.
func runAtLengthInNamespaces(t *testing.T) {
	cmd := exec.Command(testrig.Tool(t, "unshare", "it needs Linux"), slices.Concat(fabricNamespaces, os.Args, []string{"-test.run=^" + t.Name() + "$"})...)
	cmd.Env = append(os.Environ(), binariesVar+"="+binDir)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	testrig.Check(t, cmd.Run())
}

// passOver makes some programs do nothing on a host.
func (h *host) passOver(tools ...string) {
	t := h.cluster.t
	for _, tool := range tools {
		testrig.Check(t, os.Symlink(testrig.Tool(t, "true", "it is one of the coreutils"), filepath.Join(h.home, "bin", tool)))
	}
}
