package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

// A fabric is a cluster whose hosts each have a network namespace. One bridge joins them to the
// orchestrator, and another to each other. No host's name resolves. The test must be in namespaces of its own.
type fabric struct {
	*cluster
	hosts map[string]*host
}

// fabricNamespaces are the arguments of inNamespaces for a test that calls startFabric.
var fabricNamespaces = []string{"--net", "--uts", "--mount"}

func startFabric(t *testing.T, gpu string, size int, flags ...string) *fabric {
	for _, tool := range []string{"ip", "nsenter", "etcd"} {
		testrig.Tool(t, tool, "apt-get install iproute2 util-linux etcd-server")
	}
	shell(t, `ip link set lo up
		for bridge in control fabric; do ip link add $bridge type bridge; ip link set $bridge up; done
		ip addr add 10.77.0.1/24 dev control`)
	f := &fabric{cluster: startCluster(t, append(flags, "--auth", "--nats-listen", "10.77.0.1:4222")...),
		hosts: map[string]*host{}}
	for i := range size {
		f.addHost(fmt.Sprint("n", i), gpu, 10+i)
	}
	t.Cleanup(func() {
		for _, h := range f.hosts {
			h.logAttemptsIfFailed()
		}
	})
	return f
}

func shell(t testing.TB, script string) {
	t.Helper()
	execute(t, exec.Command("sh", "-ec", script)).wants(0)
}

// addHost prepares a host, with the real etcd, and does not start it.
func (f *fabric) addHost(name, gpu string, number int) {
	t := f.t
	holder := startDaemon(t, exec.Command("unshare", "--net", "--uts", "sh", "-c",
		"hostname "+name+"; echo made; exec sleep 3600"))
	holder.await(t, "made")
	enter := []string{testrig.Tool(t, "nsenter", ""), "--net", "--uts", "--target", strconv.Itoa(holder.PID())}
	shell(t, strings.NewReplacer("NAME", name, "PID", strconv.Itoa(holder.PID()), "NUMBER", strconv.Itoa(number),
		"INSIDE", strings.Join(enter, " ")).Replace(`
		ip link add NAME-control type veth peer name eth0 netns PID; ip link set NAME-control master control up
		ip link add NAME-fabric type veth peer name eth1 netns PID; ip link set NAME-fabric master fabric up
		INSIDE ip addr add 10.77.0.NUMBER/24 dev eth0; INSIDE ip addr add 10.78.0.NUMBER/24 dev eth1
		for link in lo eth0 eth1; do INSIDE ip link set $link up; done
		INSIDE ip route add default dev eth1`))

	h := f.newHost(name, gpu, "GPUSWEEP_TOKEN="+f.as(name, "--role", "agent", "--scope", name).token)
	h.enter = enter
	h.flags = append(h.flags, "--allow-gangs")
	h.useReal("etcd")
	f.hosts[name] = h
}

func (f *fabric) start() *fabric {
	for _, h := range f.hosts {
		h.start()
	}
	return f
}

// pretendAMDHosts gives the machine an RDMA device, and ATOM's router where its image has it.
// The mounts are seen only in the test's namespace.
func pretendAMDHosts(t *testing.T) {
	shell(t, `mount -t tmpfs none /sys/class; mkdir -p /sys/class/infiniband/rdma0/ports/1
		echo "4: ACTIVE" >/sys/class/infiniband/rdma0/ports/1/state
		mount -t tmpfs none /usr/local/bin`)
	testrig.Check(t, os.Symlink(filepath.Join(binDir, "simfleet"), "/usr/local/bin/atomesh"))
}

// useReal puts real programs on a host's PATH, in place of any stand-ins.
func (h *host) useReal(tools ...string) {
	t := h.cluster.t
	for _, tool := range tools {
		link := filepath.Join(h.home, "bin", tool)
		testrig.Check(t, os.RemoveAll(link))
		testrig.Check(t, os.Symlink(testrig.Tool(t, tool, "see .ci/run"), link))
	}
}

// ownLoopback returns an address that no other test has, or "" on a machine that has only 127.0.0.1.
func ownLoopback() string {
	address := fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254))
	listener, err := net.Listen("tcp", address+":0")
	if err != nil {
		return ""
	}
	listener.Close()
	return address
}

// onLoopback lets a host join gangs with no namespace.
func (h *host) onLoopback() *host {
	address := ownLoopback()
	if address == "" {
		testrig.Missing(h.cluster.t, "this machine has only one loopback address")
	}
	h.flags = append(h.flags, "--allow-gangs", "--fabric-address", address)
	h.env = append(h.env, "SIMFLEET_ADDRESS="+address)
	return h
}

func (h *host) logAttemptsIfFailed() {
	t := h.cluster.t
	if !t.Failed() {
		return
	}
	logs, _ := filepath.Glob(filepath.Join(h.home, "attempts", "*", "out", "*.log"))
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		t.Logf("%s on %s:\n%s", filepath.Base(path), h.name, text[max(len(text)-3000, 0):])
	}
}

// gangSweep writes a multi-node config with some fields and one entry, and returns the arguments that submit it.
func (c *cluster) gangSweep(fields, entry string) []string {
	return []string{"submit", "--config-files", c.gangMaster(fields, "isl: 64, osl: 8", entry), "--no-evals"}
}

// gangMaster writes a master file with one multi-node config, and returns its path.
func (c *cluster) gangMaster(fields, lengths, entry string) string {
	return writeFile(c.t, filepath.Join(c.t.TempDir(), "master.yaml"), `gang:
  {image: vllm, model: org/Model, model-prefix: dsr1, precision: fp8, multinode: true,
   disagg: true, kv-p2p-transfer: nixl, `+fields+`,
   scenarios: {fixed-seq-len: [{`+lengths+`, search-space: [`+entry+`]}]}}
`)
}

const (
	nativeGang = `framework: dynamo-vllm, runner: "cluster:b300-nv"`
	// onePlusOne has a host for prefill and one for decode.
	onePlusOne = "prefill: {num-worker: 1, tp: 8, ep: 1, dp-attn: false}, decode: {num-worker: 1, tp: 8, ep: 1, " +
		"dp-attn: false}"
)

// awaitGang returns a gang once it meets a condition.
func (c *cluster) awaitGang(id job.GangID, what string, condition func(job.Gang) bool) (found job.Gang) {
	c.t.Helper()
	testrig.Eventually(c.t, fmt.Sprint(id, " to ", what), func() bool {
		gangs := get[api.List[job.Gang]](c, "/gangs").Items
		i := slices.IndexFunc(gangs, func(g job.Gang) bool { return g.ID == id })
		if i < 0 {
			return false
		}
		found = gangs[i]
		if found.Verdict != nil && !condition(found) {
			c.t.Fatalf("%s ended before it could %s: %+v", id, what, *found.Verdict)
		}
		return condition(found)
	})
	return found
}

// wantVerdict waits for a gang to end, and checks why it did and which hosts are named.
func (c *cluster) wantVerdict(id job.GangID, cause job.GangCause, hosts ...string) job.Gang {
	c.t.Helper()
	g := c.awaitGang(id, "end", func(g job.Gang) bool { return g.Verdict != nil })
	if g.Verdict.Cause != cause || !slices.Equal(g.Hosts(g.Verdict.AtFault), hosts) {
		c.t.Fatalf("the verdict on %s is %+v, want %s with %v at fault", id, *g.Verdict, cause, hosts)
	}
	return g
}
