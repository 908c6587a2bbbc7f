// Package amd launches the multi-node rows that InferenceX runs with AMD's scripts. It reads their
// model files, models.yaml for SGLang and models_atom.yaml for ATOM, and runs none of the scripts.
//
// Each worker has a host of its own, with prefill first. The first host also runs the router and the client.
package amd

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/shlex"
	"go.yaml.in/yaml/v3"

	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/plan"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

const (
	sglangFramework = "sglang-disagg"
	atomFramework   = "atom-disagg"

	scriptsDir  = "benchmarks/multi_node/amd_utils/"
	gpusPerHost = 8
	routerPort  = 30000
	// minMeasured is the fewest requests that AMD's client measures.
	minMeasured = 16
)

// Reads reports whether a point is launched by AMD's scripts.
func Reads(p job.Point) bool { return p.Framework == sglangFramework || p.Framework == atomFramework }

// A reading is one point on its way to becoming a launch.
type reading struct {
	point job.Point
	spec  *launch.Spec
	// name is the last part of the model's id, and modelDir is where a container sees its weights.
	name, modelDir string
	// draftSteps is how many tokens are speculated, or 0.
	draftSteps int
	// workers has one entry for each host.
	workers []worker
}

type worker struct {
	*job.Workers
	role   job.Role
	index  int
	member int
}

func (w worker) expertParallel() bool { return w.EP > 1 }

// Reader returns the reader of AMD's files. A point's MaxConc sizes its servers. The launch it gives has no Client.
func Reader(files *repo.Reader) launch.Reader {
	return func(req launch.Request) (*launch.Spec, error) { return read(req.Point, files, req.Hosts) }
}

func read(p job.Point, files *repo.Reader, hosts []plan.Host) (*launch.Spec, error) {
	r := &reading{point: p, name: path.Base(p.Model)}
	r.modelDir = "/models/" + plan.Literal(r.name)
	r.spec = &launch.Spec{Point: p, Privileged: true, Needs: job.Needs{RDMA: true}, ServesWholeRow: true}
	if err := r.readRow(); err != nil {
		return nil, err
	}
	var err error
	r.spec.Hosts, err = launch.ChooseHosts(hosts, len(r.workers))
	if err != nil {
		return nil, err
	}
	r.spec.Env = make([]map[string]string, len(r.workers))
	r.spec.MountWeights(r.modelDir)
	r.spec.Load.Model = r.modelDir

	if p.Framework == atomFramework {
		err = r.atom(files)
	} else {
		err = r.sglang(files)
	}
	if err != nil {
		return nil, err
	}
	if err := r.checkScripts(files); err != nil {
		return nil, err
	}
	r.describeLoad()
	return r.spec, nil
}

// readRow checks the row's sizes and settings, and lists its workers.
func (r *reading) readRow() error {
	if err := checkSettings(r.point); err != nil {
		return err
	}
	if steps := r.point.Setting("DECODE_MTP_SIZE"); steps != "" {
		var err error
		r.draftSteps, err = strconv.Atoi(steps)
		if err != nil || r.draftSteps < 0 {
			return fmt.Errorf("DECODE_MTP_SIZE must be a whole number, not %q", steps)
		}
	}
	if backend := r.point.Offload(); backend != "none" && (backend != "hicache" || r.point.Framework == atomFramework) {
		return fmt.Errorf("AMD's scripts cannot offload to %s with %s", backend, r.point.Framework)
	}
	if err := r.addWorkers(job.RolePrefill, r.point.Prefill); err != nil {
		return err
	}
	return r.addWorkers(job.RoleDecode, r.point.Decode)
}

func (r *reading) addWorkers(role job.Role, side *job.Workers) error {
	setting := strings.ToUpper(string(role)) + "_NODES"
	nodes := r.point.Setting(setting)
	switch {
	case side.Count < 1 || side.Count > launch.MaxHosts:
		return fmt.Errorf("AMD's scripts need from 1 to %d %s workers, not %d", launch.MaxHosts, role, side.Count)
	case nodes != "" && nodes != strconv.Itoa(side.Count):
		return fmt.Errorf("AMD's scripts give each worker one host, so %s must be %d, not %s", setting, side.Count, nodes)
	case side.TP < 1 || side.TP > gpusPerHost:
		return fmt.Errorf("AMD's scripts give each worker one host, so its tp is from 1 to %d, not %d", gpusPerHost, side.TP)
	case side.PP > 1 || side.PCP > 1 || side.DCP > 1:
		return fmt.Errorf("AMD's scripts ignore pp, pcp-size and dcp-size, so the %s workers cannot set them", role)
	}
	for index := range side.Count {
		r.workers = append(r.workers, worker{Workers: side, role: role, index: index, member: len(r.workers)})
	}
	return nil
}

// readEntry returns the first of some entries that a model file has.
func readEntry[T any](r *reading, files *repo.Reader, name string, keys ...string) (entry T, err error) {
	file, err := files.Use(request.Location{Repo: request.InferenceX, Path: scriptsDir + name})
	if err != nil {
		return entry, fmt.Errorf("looking for AMD's %s: %w", name, err)
	}
	if file == nil {
		return entry, fmt.Errorf("missing-recipe: %s is not in InferenceX; see --inferencex-dir", scriptsDir+name)
	}
	root, problems := file.YAML().Tree()
	if problems != nil {
		return entry, problems
	}
	for _, key := range keys {
		if node := yamlfile.Lookup(root, key); node != nil {
			r.spec.Recipe = file.Path + ":" + key
			r.spec.Pos = yamlfile.Pos{File: file.Path, Line: node.Line}
			entry, problems = yamlfile.DecodeTree[T](file.Path, node)
			return entry, problems.Err()
		}
	}
	return entry, fmt.Errorf("missing-recipe: %s has no entry %s", file.Path, strings.Join(keys, " or "))
}

// addWorker adds a worker's process, which serves on a port.
func (r *reading) addWorker(w worker, argv []string, env *environment, port int, timeout time.Duration) launch.Process {
	p := launch.Process{Member: w.member, Process: plan.Process{
		Name:    fmt.Sprintf("%s-%d", w.role, w.index),
		Role:    w.role,
		Worker:  w.index,
		Argv:    argv,
		Env:     env.ofProcess(),
		Prepend: maps.Clone(env.prepend),
		Ports:   []int{port},
	}}
	for gpu := range w.TP { // the engine takes the first ones by itself
		p.GPUs = append(p.GPUs, gpu)
	}
	p.Ready = []plan.Check{r.spec.Check(plan.CheckHTTP, p, port, "/health", timeout)}
	r.spec.Env[w.member] = env.container
	r.spec.WatchWorker(p, port)
	r.spec.Processes = append(r.spec.Processes, p)
	return p
}

// addRouter adds the router to the first host. It starts once every worker is ready.
func (r *reading) addRouter(argv []string, env *environment, readyPath string, timeout time.Duration, ports ...int) {
	p := launch.Process{Process: plan.Process{
		Name:    "router",
		Role:    job.RoleRouter,
		Argv:    argv,
		Env:     env.ofProcess(),
		Prepend: maps.Clone(env.prepend),
		Ports:   append(ports, routerPort),
	}}
	for _, worker := range r.spec.Processes {
		p.After = append(p.After, worker.Ready...)
	}
	p.Ready = []plan.Check{r.spec.Check(plan.CheckHTTP, p, routerPort, readyPath, timeout)}
	r.spec.Head.Ready = slices.Concat(p.After, p.Ready)
	r.spec.Processes = append(r.spec.Processes, p)
	r.spec.ServeAt(p, routerPort)
}

// workerURLs returns the arguments that tell a router where the workers are.
func (r *reading) workerURLs() []string {
	var args []string
	for _, p := range r.spec.Processes {
		args = append(args, "--"+string(p.Role), r.spec.URL(p.Member, p.Ports[0]))
	}
	return args
}

func (r *reading) describeLoad() {
	load := &r.spec.Load
	if r.point.Scenario == job.FixedSeqLen {
		load.Chat = r.draftSteps > 0
		load.Requests = launch.DefaultRequests
		load.Requests.MinMeasured = minMeasured
		return
	}
	load.Corpus = repo.DefaultCorpus(r.point)
	load.SessionHeader = "X-Correlation-ID"
	if r.point.Prefill.DPAttn {
		// The router keeps a session on one data-parallel rank by this header.
		load.SessionHeader = "X-SMG-Routing-Key"
		load.AIPerfEnv = map[string]string{"AIPERF_HTTP_X_SMG_ROUTING_KEY_FROM_CORRELATION_ID": "true"}
	}
}

// words is a text of a model file that the scripts pass through a shell.
type words []string

// DecodeYAML implements yamlfile.Unmarshaler.
func (w *words) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	var text string
	d.Value(n, &text)
	split, err := splitWords(text)
	if err != nil {
		d.Errorf(n, "%v", err)
	}
	*w = split
}

func splitWords(text string) ([]string, error) {
	if strings.ContainsAny(text, "$`") {
		return nil, errors.New("shell variables and commands are not supported here; write the value itself")
	}
	// The scripts put the text in double quotes first, which takes one level of escapes off.
	split, err := shlex.Split(strings.ReplaceAll(text, `\"`, `"`))
	if err != nil {
		return nil, fmt.Errorf("cannot be split into arguments: %w", err)
	}
	return split, nil
}
