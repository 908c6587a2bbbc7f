// Package gang holds what the readers of multi-node recipes have in common. Each reader renders a
// row as a Launch, and this package splits a Launch into the plans of the gang's members.
package gang

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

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
	WeightsLink     string

	// Patches has the hash of each engine patch, as in job.Provenance.
	Patches map[string]string
	// ChangedScripts is as in job.Provenance.
	ChangedScripts []string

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
	plan.Process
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

// How long fetching a checkpoint of 1.5 TB may take, at 100 MB/s and with time to spare.
const downloadTimeout = 6 * time.Hour

// MountWeights has every member fetch the point's model, unless it is staged, and see it at a path.
func (l *Launch) MountWeights(target string) {
	l.Mounts = append(l.Mounts, plan.Mount{Source: plan.ModelPath, Target: target})
	if !strings.HasPrefix(l.Point.Model, "/") {
		l.Downloads = append(l.Downloads, l.modelDownload())
	}
}

// ServeByID is for engines that are given the Hub id of the point's model. They get the host's own weights under that name.
func (l *Launch) ServeByID() {
	l.Downloads = append(l.Downloads, l.modelDownload())
	l.WeightsLink = l.Point.Model
}

func (l *Launch) modelDownload() plan.Download {
	return plan.Download{Repo: l.Point.Model, Type: "model", Dir: plan.ModelPath, Timeout: plan.In(downloadTimeout)}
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
