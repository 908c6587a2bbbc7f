// Package gang holds what the readers of multi-node recipes have in common. Each reader renders a
// row as a Launch, and this package splits a Launch into the plans of the gang's members.
package gang

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// MaxHosts is the most hosts that one row may ask for. The largest rows of InferenceX have 18.
const MaxHosts = 128

// A Launch is the servers of one multi-node row, rendered for its hosts.
type Launch struct {
	// Recipe names what the launch was read from, and is recorded with its results.
	Recipe string
	// Point is the row's point, labelled with what is really launched.
	Point job.Point
	// Concs are the concurrencies that the recipe runs. Without any, those of the row are run.
	Concs []int

	Hosts     []plan.Host
	Processes []Process
	// HeadIndex is the member that sends the load, and Head is its part.
	HeadIndex int
	Head      plan.Head
	Load      Load

	// These go into the plan of every member that runs an engine or a frontend.
	Downloads       []plan.Download
	EngineDownloads []plan.Download
	Prepare         []plan.Step
	Mounts          []plan.Mount
	Copies          []plan.Copy
	Files           map[string]string

	// Patches has the hash of each engine patch, as in job.Provenance.
	Patches map[string]string

	// Env is the container's environment on each member.
	Env        []map[string]string
	Privileged bool
	RDMA       bool

	// A launch with Errors can be read, but not submitted.
	Errors, Warnings yamlfile.Problems
}

// A Process is a process of the gang, with the member that runs it.
type Process struct {
	Member int
	plan.GangProcess
}

// A Load is what the client needs to know of a launch.
type Load struct {
	// URL takes the requests, and EngineURL is that of one worker.
	URL, EngineURL string
	Model          string
	// Telemetry describes the workers' engine.
	Telemetry *plan.Telemetry
	// Chat sends fixed-length prompts through the chat template.
	Chat bool
	// Requests shapes a fixed-length load.
	Requests Requests

	// Corpus, SessionHeader and Acceptance apply to replays, as in plan.Workload.
	Corpus        string
	SessionHeader string
	Acceptance    float64
	// AIPerfArgs and AIPerfEnv are what the recipe adds to AIPerf's command.
	AIPerfArgs []string
	AIPerfEnv  map[string]string
}

// ChooseHosts returns the hosts of a gang of a size. Given none, it makes up examples, so that a row
// can be checked and printed without a fleet.
func ChooseHosts(given []plan.Host, size int) ([]plan.Host, error) {
	if size > MaxHosts {
		return nil, fmt.Errorf("the gang would have %d hosts, over the limit of %d", size, MaxHosts)
	}
	if given == nil {
		return exampleHosts(size), nil
	}
	if len(given) != size {
		return nil, fmt.Errorf("the gang needs %d hosts, and was given %d", size, len(given))
	}
	for _, host := range given {
		if host.Address == "" {
			return nil, fmt.Errorf("the node %s reports no fabric address", host.Name)
		}
	}
	return given, nil
}

// isRackScale reports whether a point runs on GB200 or GB300, whose hosts share NVLink across a rack.
func isRackScale(p job.Point) bool { return strings.HasPrefix(p.GPUType(), "gb") }

// GPUsPerHost is how many GPUs the hosts of a point's pool usually have.
func GPUsPerHost(p job.Point) int {
	if isRackScale(p) {
		return 4
	}
	return 8
}

func exampleHosts(count int) []plan.Host {
	hosts := make([]plan.Host, count)
	for i := range hosts {
		hosts[i] = plan.Host{
			Name:      fmt.Sprintf("node%02d", i),
			Address:   fmt.Sprintf("10.0.0.%d", 10+i),
			Interface: "eth0",
			RDMA:      strings.Fields("rdma0 rdma1 rdma2 rdma3 rdma4 rdma5 rdma6 rdma7"),
		}
	}
	return hosts
}

// CountGPUs labels the launch's point with the GPUs that its workers really hold.
func (l *Launch) CountGPUs() {
	prefill, decode := *l.Point.Prefill, *l.Point.Decode
	prefill.LaunchedGPUs = 0
	decode.LaunchedGPUs = 0
	leaders := map[string]int{}
	for _, p := range l.Processes {
		if !p.Role.IsWorker() {
			continue
		}
		side := &prefill
		if p.Role == job.RoleDecode {
			side = &decode
		}
		side.LaunchedGPUs += len(p.GPUs)
		worker := fmt.Sprint(p.Role, p.Worker)
		if p.Rank == 0 {
			leaders[worker] = p.Member
		}
		side.Wide = side.Wide || p.Member != leaders[worker]
	}
	if decode.LaunchedGPUs == 0 {
		decode.Count = 0
	}
	l.Point.Prefill = &prefill
	l.Point.Decode = &decode
}

// Needs returns what the launch requires of its hosts, apart from their inputs.
func (l *Launch) Needs() job.Needs {
	gang := &job.GangNeeds{
		Members:    make([]job.MemberNeeds, len(l.Hosts)),
		Head:       l.HeadIndex,
		Wide:       l.Point.Wide(),
		KVTransfer: l.Point.TransfersKV(),
		// GB200 and GB300 racks carry both a wide worker's traffic and KV transfers over NVLink.
		OneDomain: len(l.Hosts) > 1 && isRackScale(l.Point),
	}
	needs := job.Needs{
		DRAM:     int64(l.Point.DRAMGB) * 1e9,
		RDMA:     l.RDMA,
		Features: []job.Feature{job.FeatureGang},
		Gang:     gang,
	}
	for _, workers := range []bool{true, false} {
		for _, p := range l.Processes {
			if p.Role.IsWorker() != workers {
				continue
			}
			member := &gang.Members[p.Member]
			if !slices.Contains(member.Roles, p.Role) {
				member.Roles = append(member.Roles, p.Role)
			}
			if len(p.GPUs) > 0 {
				member.GPUs = max(member.GPUs, slices.Max(p.GPUs)+1)
			}
			needs.GPUs = max(needs.GPUs, member.GPUs)
		}
	}
	return needs
}

// Plans splits the launch into a plan for each member. The client is the plan of the load or the
// eval alone, which the head takes on. Every plan has the same Needs, but for its own GPUs and Inputs.
func (l *Launch) Plans(client *plan.Plan) []*plan.Plan {
	needs := l.Needs()
	needs.Features = append(needs.Features, client.Needs.Features...)
	needs.Gang.Launch = l.key()
	plans := make([]*plan.Plan, len(l.Hosts))
	for i := range plans {
		p := &plan.Plan{
			Provenance: client.Provenance,
			Point:      client.Point,
			Needs:      needs,
			Keep:       client.Keep,
			Downloads:  []plan.Download{},
			Files:      map[string]string{},
			Prepare:    []plan.Step{},
			Sidecars:   []plan.Process{},
			Workload:   plan.Workload{Kind: plan.NoLoad},
			Member:     l.member(i),
		}
		if l.runsEngineCode(i) {
			p.Downloads = append(p.Downloads, l.Downloads...)
			p.EngineDownloads = slices.Clone(l.EngineDownloads)
			p.Prepare = append(p.Prepare, l.Prepare...)
			p.Member.Mounts = l.Mounts
			p.Member.Copies = l.Copies
			maps.Copy(p.Files, l.Files)
		}
		if i == l.HeadIndex {
			p.Member.Head = &l.Head
			p.Workload = client.Workload
			p.Eval = client.Eval
			p.Downloads = append(p.Downloads, client.Downloads...)
			p.EngineDownloads = append(p.EngineDownloads, client.EngineDownloads...)
			p.Prepare = append(p.Prepare, client.Prepare...)
			maps.Copy(p.Files, client.Files)
		}
		p.Needs.GPUs = needs.Gang.Members[i].GPUs
		p.Needs.Inputs = p.Inputs()
		plans[i] = p
	}
	return plans
}

// key tells the launch apart from the others of a sweep, wherever it is placed. InferenceX starts
// fresh servers for every replay, so there the concurrency is part of it.
func (l *Launch) key() string {
	point := l.Point
	if point.Scenario == job.FixedSeqLen {
		point.Conc = 0
	}
	encoded, _ := json.Marshal(point) // a point always marshals
	return fmt.Sprintf("%.6x", sha256.Sum256(append(encoded, l.Recipe...)))
}

func (l *Launch) member(index int) *plan.Member {
	member := &plan.Member{Index: index, Hosts: l.Hosts, Privileged: l.Privileged}
	if l.Env != nil {
		member.Env = l.Env[index]
	}
	for _, p := range l.Processes {
		if p.Member == index {
			member.Processes = append(member.Processes, p.GangProcess)
		}
	}
	return member
}

// runsEngineCode reports whether a member needs the weights and the installs. One that only runs
// etcd, NATS and Mooncake's master does not.
func (l *Launch) runsEngineCode(member int) bool {
	return slices.ContainsFunc(l.Processes, func(p Process) bool {
		return p.Member == member && p.Role != job.RoleInfra && p.Role != job.RoleMooncake
	})
}

// How long fetching a checkpoint of 1.5 TB may take, at 100 MB/s and with time to spare.
const downloadTimeout = 6 * time.Hour

// MountWeights has every member fetch the point's model, unless it is staged, and see it at a path.
func (l *Launch) MountWeights(target string) {
	l.Mounts = append(l.Mounts, plan.Mount{Source: plan.ModelPath, Target: target})
	if !strings.HasPrefix(l.Point.Model, "/") {
		l.Downloads = append(l.Downloads, ModelDownload(l.Point.Model, plan.ModelPath))
	}
}

// ModelDownload fetches a model into a directory, or into the Hub's cache if that is empty.
func ModelDownload(repo, dir string) plan.Download {
	return plan.Download{Repo: repo, Type: "model", Dir: dir, Timeout: plan.In(downloadTimeout)}
}

// How long a router that calls itself ready may take to answer its first request.
const firstRequestTimeout = 10 * time.Minute

// ServeAt says that the load goes to a port of a process, and ends readiness with a request to it.
func (l *Launch) ServeAt(p Process, port int) {
	l.Load.URL = l.URL(p.Member, port)
	check := l.Check(plan.CheckCompletion, p, port, "/v1/completions", firstRequestTimeout)
	l.Head.Ready = append(l.Head.Ready, check)
}

// WatchWorker lists the port on which a process of a worker serves its metrics.
func (l *Launch) WatchWorker(p Process, port int) {
	url := l.URL(p.Member, port)
	l.Load.EngineURL = cmp.Or(l.Load.EngineURL, url)
	endpoint := plan.Endpoint{Role: p.Role, Worker: p.Worker, Member: p.Member, URL: url + "/metrics"}
	l.Head.Metrics = append(l.Head.Metrics, endpoint)
}

// Address returns a port of a member as ADDRESS:PORT.
func (l *Launch) Address(member, port int) string {
	return net.JoinHostPort(l.Hosts[member].Address, strconv.Itoa(port))
}

// URL returns the root of an HTTP server on a member.
func (l *Launch) URL(member, port int) string { return "http://" + l.Address(member, port) }

// Check returns a check of a port of a process. A TCP check has no path.
func (l *Launch) Check(kind plan.CheckKind, p Process, port int, path string, timeout time.Duration) plan.Check {
	target := l.URL(p.Member, port) + path
	if kind == plan.CheckTCP {
		target = l.Address(p.Member, port)
	}
	return plan.Check{Kind: kind, Target: target, Member: p.Member, Process: p.Name, Timeout: plan.In(timeout)}
}

// WarnOfLabels warns where the row's sizes do not add up to the GPUs that are launched. They are only
// labels, and per-GPU figures are divided by the launched count.
func (l *Launch) WarnOfLabels(pos yamlfile.Pos) {
	labelled := l.Point.Prefill.LabelledGPUs() + l.Point.Decode.LabelledGPUs()
	if launched := l.Point.GPUs(); labelled != launched {
		l.Warnings.Addf(pos, "gpu-count: the row's sizes add up to %d GPUs, but the recipe launches %d, "+
			"and per-GPU figures are divided by that", labelled, launched)
	}
}
