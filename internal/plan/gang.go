package plan

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/job"
)

// A gang is the hosts of one multi-node attempt, in order, and each host is a member. Every member
// gets a Plan of its own, whose Member is set and whose Server and Sidecars are empty. Its Downloads,
// Files and Prepare mean what they do on a single node. Only the head's plan has a Workload other
// than NoLoad, or an Eval.
//
// A gang is rendered after it is placed, so the addresses and ports in its plans are literal. The
// servers are the same for every concurrency of a row: only the head's Point and Workload differ.

// Placeholders that only the plans of a gang hold.
const (
	// LogDir is the same directory as ResultDir, under the name that srt-slurm's commands know it by.
	LogDir = "${LOG_DIR}"
	// ScratchDir is an empty directory on the member's own disk, which is not kept after the attempt.
	ScratchDir = "${SCRATCH_DIR}"
	// CacheDir is a directory that the node keeps between attempts, for what is slow to build.
	CacheDir = "${CACHE_DIR}"
	// HubCache is the directory of the node's Hugging Face cache that HF_HUB_CACHE would name.
	HubCache = "${HUB_CACHE}"
	// Unique is 32 random hex digits, drawn anew for each process.
	Unique = "${UNIQUE}"
)

// A Host is what rendering needs to know of a node in a gang.
type Host struct {
	// Name is the node's name. srt-slurm's workers reach etcd and NATS by it, so it must resolve on
	// every member: see Member.Hosts.
	Name           string   `json:"name" doc:"The node's name"`
	Address        string   `json:"ip" doc:"Where the other members reach this one"`
	Interface      string   `json:"interface,omitempty" doc:"The network interface that has the address"`
	RDMA           []string `json:"rdma,omitempty" doc:"The active RDMA devices"`
	NoDropDSCP     int      `json:"no_drop_dscp,omitempty" doc:"The DSCP of the lossless traffic class of AMD's NICs, as nicctl show qos gives it; 0 if it is unknown"`
	NoDropPriority int      `json:"no_drop_priority,omitempty" doc:"The priority of that lossless traffic class"`
}

// A Member is one host's part in a gang.
type Member struct {
	Index  int     `json:"index" doc:"The member's place in Hosts"`
	Hosts  []Host  `json:"hosts" doc:"The whole gang, in order"`
	Mounts []Mount `json:"mounts,omitempty" doc:"What gives the container the paths that commands and recipes name, such as /model and /logs"`
	Copies []Copy  `json:"copies,omitempty" doc:"Files that are written before the plan's preparation steps run"`
	// WeightsLink is for engines that are given the model's Hub id. They look for a directory of that name before they ask the Hub.
	WeightsLink string `json:"weights_link,omitempty" doc:"A path in the working directory that is made a link to the weights"`
	// Privileged asks for what AMD's RDMA stack needs of a container: privileges, the host's IPC
	// namespace, /dev/infiniband and unlimited locked memory.
	Privileged bool              `json:"privileged,omitempty" doc:"The container gets the privileges that AMD's RDMA stack needs"`
	Env        map[string]string `json:"env,omitempty" doc:"Set for every process and preparation step, under the process's own variables"`
	// Processes are all started at the gang's release, each as soon as its After checks pass.
	// The exit of any of them before teardown ends the gang, whatever its status.
	Processes []GangProcess `json:"processes" doc:"The processes that are started at the gang's release"`
	Head      *Head         `json:"head,omitempty" doc:"Set on the one member that sends the load"`
}

// A Mount shows a directory of the host inside the member's container.
type Mount struct {
	// Source is a path on the host, and may hold placeholders. One that starts with a placeholder
	// is created if it is missing. An empty Source asks for a tmpfs.
	Source   string `json:"source,omitempty" doc:"The path on the host, or empty for a tmpfs"`
	Target   string `json:"target" doc:"The path in the container"`
	Optional bool   `json:"optional,omitempty" doc:"Leave the mount out on a host that lacks the source"`
}

// A Copy is a file from a checkout, such as a setup script. Unlike a plan's Files, it is written
// byte for byte, with no placeholders filled in.
type Copy struct {
	Path    string `json:"path" doc:"Relative to ${SCRATCH_DIR}"`
	Content []byte `json:"content" doc:"The file's bytes, in base64"`
}

// A Head says when a gang is ready for its load, and where its figures come from.
type Head struct {
	Ready   []Check    `json:"ready" doc:"The checks that must pass, in order, before the first load or eval. The last is a real request"`
	Metrics []Endpoint `json:"metrics,omitempty" doc:"The Prometheus endpoint of every worker"`
	Flush   []string   `json:"flush,omitempty" doc:"URLs to POST to before each replay, which empty the workers' prefix caches"`
}

// An Endpoint is a URL that one process of a worker serves.
type Endpoint struct {
	Role   job.Role `json:"role" doc:"The role of the worker"`
	Worker int      `json:"worker" doc:"The worker's place within its role, from 0"`
	Member int      `json:"member" doc:"The member that the process runs on"`
	URL    string   `json:"url" doc:"The URL that it serves"`
}

// Host returns the member's own host.
func (m *Member) Host() Host { return m.Hosts[m.Index] }

// Ports lists the TCP ports that the member's processes listen on, which must be free beforehand.
func (m *Member) Ports() []int {
	var ports []int
	for _, p := range m.Processes {
		ports = append(ports, p.Ports...)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// Unmounted rewrites the container's paths in a text as the host's, for a sandbox that cannot
// mount. A path is recognised at the start of the text, or after a space, a quote or one of "=:,".
func (m *Member) Unmounted(text string) string {
	return absolutePath.ReplaceAllStringFunc(text, func(match string) string {
		start := strings.Index(match, "/")
		for _, mount := range m.Mounts {
			rest, ok := strings.CutPrefix(match[start:], mount.Target)
			if ok && mount.Source != "" && (rest == "" || rest[0] == '/') {
				return match[:start] + mount.Source + rest
			}
		}
		return match
	})
}

var absolutePath = regexp.MustCompile(`(?:^|[\s"'=:,])/[^\s"'=:,]+`)

// A GangProcess is one process of a member.
type GangProcess struct {
	Name   string   `json:"name" doc:"Unique in the gang and fit for a file name, as in decode-0-rank1 or etcd"`
	Role   job.Role `json:"role" doc:"What the process does in the gang"`
	Worker int      `json:"worker" doc:"Its worker's place within the role, from 0; also 0 if it is not a worker's"`
	Rank   int      `json:"rank" doc:"Its place within the worker, whose leader is 0; also 0 if it is not a worker's"`
	GPUs   []int    `json:"gpus,omitempty" doc:"The host's GPUs that the process uses; Argv or Env already selects them"`

	// Argv is empty if NATS or Proxy is set, or if the process is an MPI follower. See also Command.
	Argv    []string          `json:"argv,omitempty" doc:"Its command and arguments"`
	Env     map[string]string `json:"env,omitempty" doc:"Its environment variables"`
	Unset   []string          `json:"unset,omitempty" doc:"Variables removed after Env is applied"`
	Prepend map[string]string `json:"prepend,omitempty" doc:"Directories to put in front of what the image has in list variables such as PYTHONPATH"`
	Ports   []int             `json:"ports,omitempty" doc:"The TCP ports that the process listens on"`

	NATS  *NATS  `json:"nats,omitempty" doc:"The agent serves NATS itself"`
	Proxy *Proxy `json:"proxy,omitempty" doc:"The agent stands in for nginx"`
	MPI   *MPI   `json:"mpi,omitempty" doc:"The worker's ranks share an MPI world"`

	// After must pass before the process starts. The runner probes each check itself, over the fabric.
	After []Check `json:"after,omitempty" doc:"The checks that must pass before it starts"`
	// Ready tells that the process has come up. It holds nothing back: it is for pages and for blame.
	// It is empty for a process that serves nothing of its own, such as a follower rank.
	Ready []Check `json:"ready,omitempty" doc:"The checks that tell that it has come up"`
}

// StopOrder ranks a process for teardown, lowest first: what takes requests, then workers, then
// the services that workers depend on. The load has stopped before any of them.
func (p *GangProcess) StopOrder() int {
	switch {
	case p.Role.IsWorker():
		return 1
	case p.Role == job.RoleInfra || p.Role == job.RoleMooncake:
		return 2
	}
	return 0
}

// Etcd is the first word of the command that starts etcd. Images do not have it, so the agent supplies it.
const Etcd = "etcd"

// IsEtcd reports whether the process is the gang's etcd.
func (p *GangProcess) IsEtcd() bool { return len(p.Argv) > 0 && p.Argv[0] == Etcd }

// NATS is a NATS server with JetStream, on every interface, with its store in a fresh directory.
type NATS struct {
	Port       int `json:"port" doc:"The port that it listens on"`
	MaxPayload int `json:"max_payload_bytes" doc:"The largest message that it takes"`
}

// A Proxy is an HTTP reverse proxy on every interface. It never buffers a reply.
type Proxy struct {
	Port       int      `json:"port" doc:"The port that it listens on"`
	Upstreams  []string `json:"upstreams" doc:"Each is ADDRESS:PORT"`
	HashHeader string   `json:"hash_header,omitempty" doc:"Requests with the same value of this header go to the same upstream. Without it, upstreams take turns"`
}

// MPI describes a worker whose ranks are started by mpirun, one for each GPU.
//
// The worker has a GangProcess on each of its hosts. The leader's runs mpirun. The others are
// followers: they have no Argv, and start when the relay brings them mpirun's line for orted,
// which they run with their own Env.
type MPI struct {
	Members []int `json:"members" doc:"The worker's hosts, with its leader first"`
	Ranks   int   `json:"ranks" doc:"In all; each host has an equal share"`
}

// Command returns what the runner executes for a process of the member. That is Argv, under mpirun
// if the process leads an MPI worker. For a worker that spans hosts, mpirun calls relay in place of
// ssh, with a member's address and a shell line. The caller must remove SLURM_* from the environment
// of MPI processes, because trtllm-llmapi-launch prefers Slurm's ranks to Open MPI's.
func (m *Member) Command(p *GangProcess, relay string) []string {
	if p.MPI == nil || len(p.Argv) == 0 {
		return p.Argv
	}
	command := []string{
		"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--tag-output",
		"-np", strconv.Itoa(p.MPI.Ranks),
	}
	if len(p.MPI.Members) > 1 {
		slots := make([]string, len(p.MPI.Members))
		for i, member := range p.MPI.Members {
			slots[i] = m.Hosts[member].Address + ":" + strconv.Itoa(p.MPI.Ranks/len(slots))
		}
		command = append(command, "-H", strings.Join(slots, ","),
			"--mca", "plm_rsh_no_tree_spawn", "1", "--mca", "plm_rsh_agent", relay)
	}
	return append(command, p.Argv...)
}
