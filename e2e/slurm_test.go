package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/testrig"
)

const nobody = 65534

// A slurmCluster is a real one. Jobs in partition urgent preempt those in shared.
type slurmCluster struct {
	t   *testing.T
	dir string
}

// startSlurm starts a cluster of the hosts n1 and n2, which share the test's network.
func startSlurm(t *testing.T) slurmCluster {
	return startSlurmOn(t, `
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=7001 CPUs=2
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=7002 CPUs=2
`, exec.Command("slurmd", "-D", "-N", "n1"), exec.Command("slurmd", "-D", "-N", "n2"))
}

// startSlurmOn starts a cluster, given the lines of slurm.conf that say where its hosts are, and their daemons.
func startSlurmOn(t *testing.T, hosts string, slurmds ...*exec.Cmd) slurmCluster {
	for _, tool := range []string{"slurmctld", "slurmd", "sbatch", "munged", "ip"} {
		testrig.Tool(t, tool, "apt-get install slurmctld slurmd slurm-client munge iproute2")
	}
	// Slurm resolves names only if some address is not 127.0.0.1.
	shell(t, "ip link set lo up; ip addr add 127.0.0.2/8 dev lo; hostname localhost")
	//nolint:usetesting // another user must reach it, and a socket's path is short
	dir, err := os.MkdirTemp("", "slurm")
	testrig.Check(t, errors.Join(err, os.Chmod(dir, 0o755)))
	t.Cleanup(func() { os.RemoveAll(dir) })
	t.Setenv("SLURM_CONF", writeFile(t, filepath.Join(dir, "slurm.conf"), strings.ReplaceAll(`
ClusterName=test
SlurmUser=root
AuthInfo=socket=DIR/munge.sock
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/%n
SlurmctldPidFile=DIR/ctld.pid
SlurmdPidFile=DIR/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
`+hosts+`
PartitionName=shared Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
`, "DIR", dir)))
	execute(t, exec.Command("mungekey", "-c", "-k", dir+"/key")).wants(0)
	startDaemon(t, exec.Command("munged", "-F", "-f", "--key-file="+dir+"/key", "--socket="+dir+"/munge.sock",
		"--pid-file="+dir+"/munge.pid", "--seed-file="+dir+"/seed"))
	testrig.Eventually(t, "munge", func() bool { _, err := os.Stat(dir + "/munge.sock"); return err == nil })
	startDaemon(t, exec.Command("slurmctld", "-D"))
	for _, slurmd := range slurmds {
		startDaemon(t, slurmd)
	}
	s := slurmCluster{t, dir}
	testrig.Eventually(t, "Slurm's hosts", func() bool {
		states := execute(t, exec.Command("sinfo", "-h", "-p", "shared", "-o", "%T %D")).stdout
		return states == fmt.Sprintf("idle %d\n", len(slurmds))
	})
	t.Cleanup(func() {
		s.run("scancel", "--partition=shared")
		s.run("scancel", "--partition=urgent")
		s.awaitQueue("%i", "")
	})
	return s
}

func (s slurmCluster) run(name string, args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(execute(s.t, exec.Command(name, args...)).wants(0).stdout)
}

func (s slurmCluster) awaitQueue(format, want string, args ...string) {
	s.t.Helper()
	testrig.Eventually(s.t, fmt.Sprintf("squeue %s to print %q", format, want), func() bool {
		return s.run("squeue", append(args, "-h", "-o", format)...) == want
	})
}

// compete submits another team's job, and returns its id.
func (s slurmCluster) compete(args ...string) string {
	return s.run("sbatch", append(args, "--parsable", "--output=/dev/null", "--job-name=theirs",
		"--wrap=exec sleep 3600")...)
}

func TestPilotsOnASharedSlurmCluster(t *testing.T) {
	testrig.Long(t)
	if !inNamespaces(t, "--net", "--uts") {
		return
	}
	s, c := startSlurm(t), startCluster(t, "--auth")
	const pool, ours = "cluster:b300-nv", "--name=gpusweep-cluster:b300-nv"
	home := filepath.Join(s.dir, "home")
	execute(t, command("simfleet", "install", filepath.Join(home, "bin"))).wants(0)
	testrig.Check(t, os.Chown(home, nobody, nobody))
	site := writeFile(t, filepath.Join(home, "site.yaml"), fmt.Sprintf(
		"nats-url: %s\nlabel: [%s, simulated]\nwork-dir: %s\ndram-gb: 3000\nidle-exit: 3s\n"+
			"slurm: {partition: shared, time: 1h, interval: 300ms, max-pilots: 1}\n", c.natsURL, pool, home))
	cmd := command("agent", "slurm", "--site", site, "--server", c.url)
	cmd.Dir, cmd.SysProcAttr = home, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	cmd.Env = append(cmd.Env, "PATH="+home+"/bin:/usr/bin", "SIMFLEET_HOME="+home,
		"GPUSWEEP_TOKEN="+c.as("login", "--role", "launcher", "--scope", pool).token)
	launcher := startDaemon(t, cmd)
	t.Cleanup(func() {
		logs, _ := filepath.Glob(filepath.Join(home, "pilots", "*.log"))
		for _, path := range logs {
			text, _ := os.ReadFile(path)
			t.Logf("%s:\n%s", path, text)
		}
	})

	t.Log("a pilot waits for a whole host, runs the job, and leaves")
	theirs := s.compete("--nodes=2")
	s.awaitQueue("%T", "RUNNING")
	c.run(c.sweep(1, plain)...).wants(0)
	c.run(c.sweep(3600, plain)...).wants(0)
	s.awaitQueue("%T %u", "PENDING nobody", ours)
	s.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=test")
	s.run("scancel", theirs)
	c.run("sweeps", "s1", "--watch").wants(0, "succeeded on n1")
	s.awaitQueue("%i", "")
	c.run("nodes").wants(0, "no pilot")
	launcher.await(t, "too long for any pilot")
	if j := get[job.Job](c, "/jobs/j2"); len(j.Attempts) > 0 {
		t.Errorf("a job of an hour was started with 15 minutes for it: %+v", j)
	}
	c.run("cancel", "s2").wants(0)

	t.Log("preemption, scancel and a time limit requeue the job, and blame nobody")
	c.run(c.sweep(600, plain)...).wants(0)
	inAttempt := func(n int) func(job.Job) bool {
		return func(j job.Job) bool { return len(j.Attempts) == n && j.Attempts[n-1].Open && inWorkload(j) }
	}
	c.awaitJob("j3", "measure", inAttempt(1))
	theirs = s.compete("--partition=urgent", "--exclusive", "--nodelist=n1")
	s.awaitQueue("%T", "RUNNING", "--jobs="+theirs)
	s.run("scancel", theirs)
	c.awaitJob("j3", "measure again", inAttempt(2))
	s.run("scancel", ours)
	c.awaitJob("j3", "measure a third time", inAttempt(3))
	pilot := s.run("squeue", ours, "-h", "-t", "RUNNING", "-o", "%i")
	s.run("scontrol", "update", "JobId="+pilot, "EndTime=now+2")
	s.awaitQueue("%T", "TIMEOUT", "--states=all", "--jobs="+pilot)
	for _, a := range c.awaitJob("j3", "measure a fourth time", inAttempt(4)).Attempts[:3] {
		if a.State != job.AttemptCancelled || a.Counted() || !strings.Contains(a.Reason, "preempted") {
			t.Errorf("the attempt is %+v", a)
		}
	}
	c.run("cancel", "s3").wants(0)
	s.awaitQueue("%i", "")
	if n := get[node.Profile](c, "/nodes/n1"); n.Crashed > 0 || strings.Contains(c.server.log(), "fell silent") {
		t.Errorf("n1 is blamed, or was taken for lost: %+v", n)
	}

	t.Log("a quarantined host is excluded, and then diagnosed and probed by name")
	server := writeFile(t, filepath.Join(home, "server.sh"), `#!/bin/sh
[ $SLURMD_NODENAME = n2 ] && exec vllm serve org/Kimi-K2.6 -tp 8 --port $1
echo '[ 9.0] NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.' > `+home+`/kernel-n1; exit 1`)
	dmesg := filepath.Join(home, "bin", "dmesg")
	testrig.Check(t, os.Remove(dmesg))
	writeFile(t, dmesg, "#!/bin/sh\ncat "+home+"/kernel-$SLURMD_NODENAME 2>/dev/null\nexit 0\n")
	c.run(c.withRecipe(c.sweep(1, bare), "command: ["+server+", '${PORT}']")...).wants(0)
	s.awaitQueue("%T %x", "PENDING n1", ours)
	s.run("scontrol", "update", "NodeName=n2", "State=RESUME")
	c.run("sweeps", "s4", "--watch").wants(0, "failed on n1: gpu-off-bus", "succeeded on n2")
	s.awaitQueue("%i", "")
	c.run("diagnose", "j4").wants(0, "Verdict: node")
	launcher.await(t, "--nodelist=n1")
	s.awaitQueue("%i", "")
	c.run("nodes", "release", "n1", "--reason", "reseated").wants(0)
	testrig.Eventually(t, "a probe of n1", func() bool {
		return get[api.NodeDetail](c, "/nodes/n1").Attempts[0].Purpose == job.Probe
	})

	c.run("nodes", "cordon", "n1", "--reason", "enough").wants(0)
	s.awaitQueue("%i", "")
	testrig.Eventually(t, "the pilots' credentials to be revoked", func() bool {
		return !strings.Contains(c.run("tokens").wants(0).stdout, "pilot")
	})
	if left := processesOf(t, home, launcher); len(left) > 1 { // the launcher may be asking Slurm something
		t.Errorf("processes %v are left", left)
	}
}
