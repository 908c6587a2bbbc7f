package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/process"
	"gpusweep/internal/testrig"
)

func measuring(g job.Gang) bool { return g.Members[g.Head].Stage() == job.StageWorkload }

// logOf returns the logs of a process in all of a host's attempts.
func (h *host) logOf(process string) string {
	paths, _ := filepath.Glob(filepath.Join(h.home, "attempts", "*", "out", process+".log"))
	var all []byte
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		all = append(all, text...)
	}
	return string(all)
}

// killWith kills the processes of a host's attempt that have an argument, as the kernel might.
func (h *host) killWith(argument string) {
	t := h.cluster.t
	killed := 0
	for _, pid := range processesOf(t, h.home, h.daemon) {
		if info, _ := process.Lookup(pid); slices.Contains(info.Args(), argument) {
			testrig.Check(t, syscall.Kill(pid, syscall.SIGKILL))
			killed++
		}
	}
	if killed == 0 {
		t.Fatalf("no process on %s has the argument %s", h.name, argument)
	}
}

func (f *fabric) wantNothingLeft() {
	for _, h := range f.hosts {
		h.wantNoProcesses()
		if left, _ := filepath.Glob(filepath.Join(h.home, "attempts", "*", "scratch")); len(left) > 0 {
			f.t.Errorf("%v is left", left)
		}
	}
}

// wantKilledFollowerNamed kills an engine on the third host of a gang under load, and checks that this host
// takes the blame.
func (f *fabric) wantKilledFollowerNamed(id job.GangID, engine string) {
	g := f.awaitGang(id, "measure", measuring)
	follower := g.Members[2].Node
	f.hosts[follower].killWith(engine)
	f.wantVerdict(id, job.CauseExit, follower)
	f.cancelJob(g.Job)
	f.awaitJob(g.Job.String(), "end", ended)
	f.wantNothingLeft()
}

func TestGangOfANativeRecipe(t *testing.T) {
	testrig.Long(t)
	if !inNamespaces(t, fabricNamespaces...) {
		return
	}
	f := startFabric(t, "b300", 3).start()
	const wideDecode = "prefill: {num-worker: 1, tp: 8, ep: 1, dp-attn: false}, decode: {num-worker: 1, tp: 16, " +
		"ep: 1, dp-attn: false}"

	t.Log("two loads share a launch, which outlasts the orchestrator and every agent")
	f.run(f.gangSweep(nativeGang, "{conc-list: [1, 2], "+wideDecode+"}")...).wants(0)
	g := f.awaitGang(1, "launch", func(g job.Gang) bool {
		return !slices.ContainsFunc(g.Members, func(m job.GangMember) bool {
			return m.Status.Step != job.MemberLaunched && m.Status.Step != job.MemberReady
		})
	})
	f.server.kill()
	for _, h := range f.hosts {
		h.kill()
	}
	head := f.hosts[g.Members[g.Head].Node]
	testrig.Eventually(t, "the first load", func() bool { return strings.Contains(head.logOf("runner"), "load 1 is") })
	f.serve()
	f.start()
	f.wantVerdict(1, job.CausePassed)
	results := decode[[]job.Result](f.run("results", "--json"))
	if len(results) != 2 {
		t.Fatalf("there are %d results, want 2", len(results))
	}
	for _, r := range results {
		testrig.WantText(t, strings.Join(r.Environment.Commands, "\n"), "# NATS was the agent's own")
		if r.Point.GPUs() != 24 {
			t.Errorf("%s is for %d GPUs, want 24", r.Job, r.Point.GPUs())
		}
		// A loaded machine can leave gaps between samples, which rightly voids the figures.
		metrics := string(r.Metrics)
		if !strings.Contains(metrics, "15360") && !strings.Contains(head.logOf("runner"), "went unsampled") {
			t.Errorf("%s lacks the power of 24 GPUs at 640 W: %s", r.Job, metrics)
		}
	}
	testrig.WantText(t, head.logOf("etcd"), "etcdserver")
	f.wantNothingLeft()

	t.Log("a member whose engine is killed is named, although its leader dies with it")
	f.run(f.gangSweep(nativeGang, "{conc-list: [1000], "+wideDecode+"}")...).wants(0)
	f.wantKilledFollowerNamed(2, "dynamo.vllm")
}

func TestGangNamesAMemberThatItCannotReach(t *testing.T) {
	testrig.Long(t)
	if !inNamespaces(t, fabricNamespaces...) {
		return
	}
	f := startFabric(t, "b300", 3).start()
	const threeHosts = "prefill: {num-worker: 1, tp: 8, ep: 1, dp-attn: false}, decode: {num-worker: 2, tp: 8, ep: " +
		"1, dp-attn: false}"
	shell(t, "ip link set n1-fabric nomaster") // its agent still reaches the orchestrator
	f.run(f.gangSweep(nativeGang, "{conc-list: [1], "+threeHosts+"}")...).wants(0)
	g := f.wantVerdict(1, job.CauseUnreachable, "n1")
	if g.ReleasedAt != nil || f.hosts["n0"].logOf("etcd") != "" {
		t.Error("the gang was started all the same")
	}
}

func TestGangNamesAHostThatDies(t *testing.T) {
	if !inNamespaces(t, fabricNamespaces...) {
		return
	}
	f := startFabric(t, "b300", 2, "--lease", "10s").start()
	f.run(f.gangSweep(nativeGang, "{conc-list: [1000], "+onePlusOne+"}")...).wants(0)
	g := f.awaitGang(1, "measure", measuring)
	dead := f.hosts[g.Members[1].Node]
	dead.kill()
	execute(t, dead.command("clean")).wants(0)
	f.wantVerdict(1, job.CauseGone, dead.name)
	f.hosts[g.Members[0].Node].wantNoProcesses()
}

func TestBadNICShowsOnBothEndsOfATransfer(t *testing.T) {
	c := newCluster(t)
	sound := c.newHost("sound", "b300").onLoopback().start()
	bad := c.newHost("bad", "b300", "SIMFLEET_FAULT=bad-nic").onLoopback().start()
	t.Cleanup(sound.logAttemptsIfFailed)
	t.Cleanup(bad.logAttemptsIfFailed)
	c.run(c.gangSweep(nativeGang, "{conc-list: [2], "+onePlusOne+"}")...).wants(0)
	// With two hosts, nothing tells which end is at fault.
	g := c.wantVerdict(1, job.CauseUnknown)
	for _, h := range []*host{sound, bad} {
		testrig.WantText(t, h.logOf("prefill-0")+h.logOf("decode-0"), "NIXL transfer failed")
	}
	// The decode member's processes never failed, so only its log can have said this.
	if f := g.Members[1].Failure; f == nil || f.Class != "rdma-error" {
		t.Errorf("the decode member's failure is %+v, want an rdma-error", f)
	}
}

func TestGangRunsInPodman(t *testing.T) {
	c := newCluster(t)
	var hosts []*host
	var containers []func() int
	for _, name := range []string{"staged", "bare"} {
		h := c.newHost(name, "b300").onLoopback()
		h.flags = append(h.flags, "--env", h.env[len(h.env)-1]) // the stand-ins' address
		containers = append(containers, h.usePodman(t))
		hosts = append(hosts, h)
		t.Cleanup(h.logAttemptsIfFailed)
	}
	staged, bare := hosts[0], hosts[1]
	writeFile(t, filepath.Join(staged.home, "models", "Model", "config.json"), "{}")
	staged.start()
	bare.start()
	c.run(c.gangSweep(nativeGang, "{conc-list: [1], "+onePlusOne+"}")...).wants(0)
	c.wantVerdict(1, job.CausePassed)
	testrig.WantText(t, staged.logOf("runner"), "--model /model ")
	testrig.WantText(t, bare.logOf("runner"), "--model "+filepath.Join(bare.home, "models", "Model"))
	testrig.Eventually(t, "the containers to be removed", func() bool { return containers[0]()+containers[1]() == 0 })
}
