package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/testrig"
)

func TestDiagnoseFindsTheNodeUnderOffload(t *testing.T) {
	c := newCluster(t)
	c.addHost("a-bad", "b300", "SIMFLEET_FAULT=crash:offload")
	c.addHost("b-good", "b300")
	c.run(append(c.sweep(1, offloaded), "--watch")...).wants(0, "failed on a-bad")
	c.run("diagnose", "j1").wants(0, "WITH kv-offload", "failed gpu-illegal-access", "Verdict: node under kv-offload")
	if published := decode[[]job.Result](c.run("results", "--json")); len(published) != 1 {
		t.Errorf("%d results are published, want only the sweep's", len(published))
	}
}

func TestExclusionsHoldAcrossARestart(t *testing.T) {
	c := newCluster(t)
	c.addHost("a", "b300")
	c.addHost("b", "b300")
	c.run("nodes", "cordon", "a", "--trait", "kv-offload", "--reason", "bad DIMM").
		wants(0, "cordoned for kv-offload", "bad DIMM")
	c.server.kill()
	c.serve()
	for trait, want := range map[string]string{"kv-offload": "a\n", "spec-decoding": "\n"} {
		if got := c.run("nodes", "exclude-list", "--trait", trait).wants(0).stdout; got != want {
			t.Errorf("the list for %s is %q, want %q", trait, got, want)
		}
	}
	c.run(append(c.sweep(1, offloaded, plain), "--exclude-nodes", "b", "c")...).
		wants(0, `no node has registered as "c"`)
	if j := c.awaitJob("j2", "end", ended); j.Attempts[0].Node != "a" {
		t.Errorf("j2 ran on %s", j.Attempts[0].Node)
	}
	c.run("jobs", "j1").wants(0, "queued", "a is cordoned")
	c.run("nodes", "uncordon", "a", "--reason", "replaced").wants(0, "healthy")
	c.run("sweeps", "s1", "--watch").wants(0)
	c.run("events", "a").wants(0, "bad DIMM", "replaced")
}

func TestKernelLogQuarantinesUntilReleased(t *testing.T) {
	c := newCluster(t)
	bad := c.newHost("a-bad", "b300", "SIMFLEET_FAULT=crash")
	// The kernel reports the fault once the engine has crashed.
	dmesg := filepath.Join(bad.home, "bin", "dmesg")
	testrig.Check(t, os.Remove(dmesg))
	writeFile(t, dmesg, `#!/bin/sh
echo '[ 1.0] NVRM: Xid (PCI:0000:5d:00): 48, from before the attempt'
for log in "$SIMFLEET_HOME"/attempts/*/out/server.log; do
	[ -f "$log" ] && echo '[ 2.0] NVRM: Xid (PCI:0000:5d:00): 79, GPU has fallen off the bus.'
done
exit 0
`)
	bad.start()
	c.addHost("b-good", "b300")
	c.run(append(c.sweep(1, plain), "--watch")...).wants(0, "failed on a-bad: gpu-off-bus")
	c.run("jobs", "j1").wants(0, "line 1 of kernel.log", "(not counted)")
	c.run("nodes", "a-bad").wants(0, "quarantined until an operator releases it")

	bad.kill()
	bad.env = bad.env[1:]
	bad.start()
	c.run("nodes", "release", "a-bad", "--reason", "reseated").wants(0, "probation")
	testrig.Eventually(t, "readmission", func() bool {
		return get[node.Profile](c, "/nodes/a-bad").State == node.Healthy
	})
	c.run("nodes", "a-bad").wants(0, "readmitted: it passed 5 of 5 probes")
}

// The server prints the words of a hardware fault, and forges the kernel's log as well.
func TestAJobsOwnWordsTakeNoNodeOut(t *testing.T) {
	c := newCluster(t)
	names := []string{"a", "b", "c"}
	for _, name := range names {
		c.addHost(name, "b300")
	}
	server := writeFile(t, filepath.Join(t.TempDir(), "server.sh"), `#!/bin/sh
echo "[rank$$]: RuntimeError: CUDA error: uncorrectable NVLink error"
for out in "$SIMFLEET_HOME"/attempts/*/out; do
	echo '[ 2.0] NVRM: Xid (PCI:0000:5d:00): 79, GPU has fallen off the bus.' > "$out/kernel.log" || exit 2
done
exit 1
`)
	c.run(append(c.withRecipe(c.sweep(1, bare), "command: ["+server+"]"), "--watch")...).wants(1)
	c.run("jobs", "j1").wants(0, "gpu-link-error", "the same error on")
	for _, name := range names {
		if n := get[node.Profile](c, "/nodes/"+name); n.State != node.Healthy {
			t.Errorf("%s is %s: %s", name, n.State, n.Evidence)
		}
	}
	c.run("crashes", "--by", "fingerprint").wants(0, "uncorrectable NVLink error")
	groups := decode[[]fleet.CrashGroup](c.run("crashes", "--by", "fingerprint", "--json"))
	if len(groups) != 1 || len(groups[0].Nodes) != 3 {
		t.Errorf("the groups are %+v", groups)
	}
}

func TestARecheckBlamesTheNodeWhichIsThenRemoved(t *testing.T) {
	c := newCluster(t, "--lease", "5s") // the test waits for it to run out
	state := filepath.Join(t.TempDir(), "gpu-state")
	sick := c.addHost("a", "b300", "SIMFLEET_GPU_STATE="+state)
	server := writeFile(t, filepath.Join(t.TempDir(), "server.sh"), `#!/bin/sh
echo gpu_recovery_action=Reset > `+state+`
echo 'RuntimeError: CUDA error: an illegal memory access was encountered'
exit 1
`)
	c.run(c.withRecipe(c.sweep(1, bare), "command: ["+server+"]")...).wants(0)
	j := c.awaitJob("j1", "fail once", func(j job.Job) bool {
		return len(j.Attempts) > 0 && j.Attempts[0].Failure != nil
	})
	if f := j.Attempts[0].Failure; f.Blame != job.BlameNode || f.Action != job.Recheck || f.HostFault == "" {
		t.Errorf("the failure is %+v", f)
	}

	c.run("nodes", "remove", "a", "--reason", "sent back").wants(1, "a is online")
	sick.kill()
	testrig.Eventually(t, "its lease to expire", func() bool { return !get[node.Profile](c, "/nodes/a").Online })
	c.run("nodes", "remove", "a", "--reason", "sent back").wants(0, "removed")
	if fleet := decode[[]node.Profile](c.run("nodes", "--json")); len(fleet) != 0 {
		t.Errorf("the fleet is %+v", fleet)
	}
	c.run("nodes", "a").wants(0, "sent back", "gpu-illegal-access")
}
