package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/testrig"
)

func TestGangIsOneSlurmAllocation(t *testing.T) {
	testrig.Long(t)
	if !inNamespaces(t, fabricNamespaces...) {
		return
	}
	f := startFabric(t, "b300", 3)
	var slurmds []*exec.Cmd
	var config strings.Builder
	for i := range len(f.hosts) {
		name := fmt.Sprint("n", i)
		enter := f.hosts[name].enter
		slurmds = append(slurmds, exec.Command(enter[0], append(enter[1:], "slurmd", "-D", "-N", name)...))
		fmt.Fprintf(&config, "NodeName=%s NodeAddr=10.77.0.%d CPUs=2\n", name, 10+i)
	}
	s := startSlurmOn(t, "SlurmctldHost=localhost(10.77.0.1)\n"+config.String(), slurmds...)

	const pool, ours = "cluster:b300-nv", "--name=gpusweep-gang-cluster:b300-nv"
	home := f.hosts["n0"].home // which the pilots share, as they would a cluster's file system
	f.hosts["n0"].useReal("srun")
	site := writeFile(t, filepath.Join(home, "site.yaml"), fmt.Sprintf(`{nats-url: %q, label: [%q, simulated], work-dir: %q,
  dram-gb: 3000, idle-exit: 15s, allow-gangs: true, slurm: {partition: shared, time: 2h, interval: 300ms}}`, f.natsURL, pool, home))
	cmd := command("agent", "slurm", "--site", site, "--server", f.url)
	token := f.as("login", "--role", "launcher", "--scope", pool).token
	cmd.Env = append(cmd.Env, "PATH="+home+"/bin:/usr/bin", "SIMFLEET_HOME="+home, "GPUSWEEP_TOKEN="+token)
	startDaemon(t, cmd)
	t.Cleanup(func() {
		logs, _ := filepath.Glob(filepath.Join(home, "pilots", "*.log"))
		for _, path := range logs {
			text, _ := os.ReadFile(path)
			t.Logf("%s:\n%s", path, text)
		}
	})

	t.Log("the gang holds no host until Slurm can lend them all")
	theirs := s.compete("--nodes=2")
	s.awaitQueue("%T", "RUNNING")
	f.run(f.gangSweep(nativeGang, "{conc-list: [1], "+onePlusOne+"}")...).wants(0)
	s.awaitQueue("%T %D", "PENDING 2", ours)
	s.run("scancel", theirs)
	f.wantVerdict(1, job.CausePassed)

	t.Log("an allocation that is taken back costs no try, and blames nobody")
	f.run(f.gangSweep(nativeGang, "{conc-list: [1000], "+onePlusOne+"}")...).wants(0)
	f.awaitGang(2, "measure", measuring)
	s.run("scancel", ours)
	g := f.wantVerdict(2, job.CauseCancelled)
	for _, m := range g.Members {
		if n := get[node.Profile](f.cluster, "/nodes/"+m.Node); m.Counted() || n.Crashed > 0 {
			t.Errorf("the attempt on %s is held against it or its job: %+v", m.Node, m.Attempt)
		}
	}
	f.awaitGang(3, "form again", func(job.Gang) bool { return true })
	f.run("cancel", "s2").wants(0)
	s.awaitQueue("%i", "")
	testrig.Eventually(t, "the pilots' credentials to be revoked", func() bool {
		return !strings.Contains(f.run("tokens").wants(0).stdout, "pilot")
	})
}
