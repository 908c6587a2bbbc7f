package sweepfile

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/plan"
	"gpusweep/internal/request"
)

// What results record in place of a recipe's name.
const (
	CommandRecipe  = "command"
	EndpointRecipe = "endpoint"
)

const (
	// readyTimeout allows for an engine that first downloads its model.
	readyTimeout = launch.DownloadTimeout / 2
	stallTimeout = 10 * time.Minute
)

// A Reader renders the servers of a sweep file.
type Reader struct {
	file     *File
	attached *request.SweepFile
}

// NewReader returns the reader of a sweep file and of what came with it. Its error is a yamlfile.Problems.
func NewReader(attached *request.SweepFile) (*Reader, error) {
	file, err := Parse(attached.File)
	return &Reader{file: file, attached: attached}, err
}

// Reader returns the reader of the sweep's servers.
func (s *Sweep) Reader() *Reader { return &Reader{file: s.File, attached: s.attached} }

// Of returns the reader of one server. It needs only the load of a point, and works out the rest.
func (r *Reader) Of(name string, options request.Options) launch.Reader {
	return func(req launch.Request) (*launch.Spec, error) {
		server, found := r.file.Servers.Get(name)
		if !found {
			return nil, fmt.Errorf("the sweep file has no server %q", name)
		}
		if server.Has("srt-recipe") {
			return r.readRecipe(&server, req, options)
		}
		spec := &launch.Spec{
			Pos:   server.At("command"),
			Point: req.Point,
			Own:   true,
			Hosts: []plan.Host{plan.Loopback},
			Head:  plan.Head{Ready: []plan.Check{}},
		}
		spec.Point.PP, spec.Point.EP, spec.Point.DCP, spec.Point.PCP = 1, 1, 1, 1
		if server.IsEndpoint() {
			server.readEndpoint(spec)
		} else if err := r.readCommand(&server, req, spec); err != nil {
			return nil, err
		}
		spec.Point.ModelPrefix = path.Base(spec.Point.Model)
		spec.Client = func(conc int) (*plan.Plan, error) { return r.client(&server, spec, conc, options), nil }
		return spec, nil
	}
}

func (s *Server) readEndpoint(spec *launch.Spec) {
	spec.Recipe = EndpointRecipe
	spec.Load = launch.Load{URL: plan.Literal(s.root()), Model: plan.Literal(s.Model)}
	spec.Point.Endpoint = s.root()
	spec.Point.Model = s.Model
	spec.Point.Framework = EndpointRecipe
	spec.Point.SpecDecoding = "none"
	spec.Point.Image = ""
	spec.Point.TP = *cmp.Or(s.GPUs, new(0))
}

func (r *Reader) readCommand(s *Server, req launch.Request, spec *launch.Spec) error {
	server := plan.Process{Name: "server", Role: job.RoleAgg, Dir: plan.Literal(r.attached.Dir), Env: map[string]string{}}
	for name, value := range merged(s.Env, s.Command.env) {
		server.Env[name] = protect(value)
	}
	server.Argv, spec.Files = r.withFiles(s)
	command := engine.Parse(server.Argv)
	if !s.placesItself() {
		server.Argv = command.ListeningOn(server.Argv, plan.Loopback.Address, plan.Port)
	}
	// A point has no label yet when it is submitted. A diagnosis asks for it again without speculation.
	withoutSpeculation := req.Point.SpecDecoding == "none"
	if withoutSpeculation && !s.placesItself() {
		server.Argv = engine.Parse(server.Argv).Without(server.Argv, engine.Speculation)
	}
	spec.Recipe = CommandRecipe
	spec.Processes = []launch.Process{{Process: server}}

	// The labels are those of the command as it will be once Read has applied the overrides.
	final, sizes, err := spec.Preview(req.Overrides)
	if err != nil {
		return s.At("command").Errorf("%v", err)
	}
	gpus, err := s.countGPUs(final, &sizes, req.Flags)
	if err != nil {
		return err
	}
	if r.attached.NoGPUs {
		gpus = 0
	}
	s.label(&spec.Point, final, sizes)
	if withoutSpeculation && spec.Point.Speculates() {
		return s.Pos.Errorf("speculation is set where gpusweep cannot take it out of the command")
	}

	_, servedAs := command.Model()
	root := "http://" + plan.Loopback.Address + ":" + plan.Port
	spec.Load = launch.Load{URL: root, Model: cmp.Or(servedAs, plan.Literal(s.Model)), Telemetry: command.Telemetry}
	ready := plan.Check{Kind: plan.CheckHTTP, Target: root + "/health", Process: server.Name, Timeout: plan.In(readyTimeout)}
	if command.Engine == engine.Other {
		ready.Kind, ready.Target = plan.CheckAnswers, root+"/v1/models"
	}
	spec.Head.Ready = []plan.Check{ready}
	p := &spec.Processes[0]
	p.Ready = spec.Head.Ready
	for gpu := range gpus {
		p.GPUs = append(p.GPUs, gpu)
	}
	// Such a program may use every GPU that it sees.
	if gpus > 0 && !final.HasSizes() && p.Env["CUDA_VISIBLE_DEVICES"]+p.Env["HIP_VISIBLE_DEVICES"] == "" {
		p.Env["CUDA_VISIBLE_DEVICES"] = plan.GPUs
	}
	spec.Needs = job.Needs{GPUs: gpus, NoImage: spec.Point.Image == ""}
	r.findWeights(spec, final, req.Facts.Models)
	return nil
}

// withFiles returns a server's command, and the files that it names at the places where the host writes them.
func (r *Reader) withFiles(s *Server) (argv []string, files map[string]string) {
	texts := merged(s.Files, map[string]string{})
	if settings, came := r.attached.Setting(s.SettingsFile()); came {
		texts[settings.Name] = settings.Content
	}
	files = map[string]string{}
	places := map[string]string{}
	for i, name := range slices.Sorted(maps.Keys(texts)) {
		written := fmt.Sprintf("%d-%s", i+1, plan.FileName(name))
		files[written] = protect(texts[name])
		places[name] = plan.ResultDir + "/" + written
	}
	for _, word := range s.Command.argv {
		flag, value, joined := strings.Cut(word, "=")
		switch {
		case places[word] != "":
			argv = append(argv, places[word])
		case joined && places[value] != "":
			argv = append(argv, protect(flag)+"="+places[value])
		default:
			argv = append(argv, protect(word))
		}
	}
	return argv, files
}

// countGPUs returns how many GPUs a command holds. Where its flags cannot tell, it puts those into its sizes.
func (s *Server) countGPUs(final engine.Command, sizes *job.Sizes, overridden map[string]string) (int, error) {
	for _, short := range []string{"tp", "pp", "ep"} {
		if _, set := overridden[short]; set && final.HasSizes() && final.SettingOf("--"+short) == "" {
			return 0, s.Pos.Errorf("%s has no flag --%s; use its full name, such as tensor-parallel-size", final.Name, short)
		}
	}
	switch {
	case s.GPUs != nil && *s.GPUs == 0:
		return 0, nil
	case !final.HasSizes() && s.GPUs != nil && sizes.GPUs() > 1 && *s.GPUs > sizes.GPUs() && *s.GPUs%sizes.GPUs() == 0:
		sizes.DP = *s.GPUs / sizes.GPUs()
	case final.HasSizes() || sizes.GPUs() > 1:
		if s.GPUs != nil && *s.GPUs != sizes.GPUs() {
			return 0, s.At("gpus").Errorf("gpus is %d, and the command's parallel sizes (%s) make %d; "+
				"leave gpus out, or make them agree", *s.GPUs, sizes, sizes.GPUs())
		}
	case s.GPUs != nil:
		sizes.TP = *s.GPUs
	default:
		sizes.TP = max(len(strings.FieldsFunc(final.Setting(engine.GPUShares), isShareSeparator)), 1)
		if final.Setting(engine.GPULayers) == "0" {
			return 0, nil
		}
	}
	return sizes.GPUs(), nil
}

func isShareSeparator(r rune) bool { return r == ',' || r == '/' }

// label gives a point what a command says of its server.
func (s *Server) label(point *job.Point, final engine.Command, sizes job.Sizes) {
	model, _ := final.Model()
	point.Model = cmp.Or(plan.Unliteral(model), s.Model)
	point.Framework = cmp.Or(final.Name, CommandRecipe)
	workers := point.Roles()[0]
	workers.SetSizes(sizes)
	*point = point.WithRole(workers)

	point.SpecDecoding = "none"
	if final.Setting(engine.Speculation) != "" {
		point.SpecDecoding = "speculative"
	}
}

// findWeights leaves it to the server to fetch its model, as it does when its user starts it.
// If the host has staged the model, the server is shown that copy under the same name.
func (r *Reader) findWeights(spec *launch.Spec, final engine.Command, staged []string) {
	model := spec.Point.Model
	takesHubID := final.HasSizes() && datasetID.MatchString(model) && !final.Args.Has("--revision")
	if takesHubID && r.attached.Dir == "" && slices.Contains(staged, path.Base(model)) {
		spec.WeightsLink = model
	}
}

// client returns the plan of the load that a server's point has, at a concurrency.
func (r *Reader) client(s *Server, spec *launch.Spec, conc int, options request.Options) *plan.Plan {
	point := spec.Point
	p := &plan.Plan{Provenance: job.Provenance{Driver: job.DriverNative}}
	p.Workload = plan.Workload{
		Kind:         plan.Fixed,
		URL:          spec.Load.URL,
		Model:        spec.Load.Model,
		APIKeyEnv:    s.APIKeyEnv,
		Telemetry:    spec.Load.Telemetry,
		Duration:     plan.Seconds(point.Duration),
		StallTimeout: plan.In(stallTimeout),
		Fixed:        plan.FixedLoad{RangeRatio: new(1.0)},
	}
	if !s.IsEndpoint() {
		p.Workload.EngineURL = spec.Load.URL
	}
	if options.Warmup != nil {
		p.Workload.Warmup = *options.Warmup
		p.Workload.Fixed.Warmup = new(*options.Warmup * max(conc, 1))
	}
	if point.Scenario != job.OwnTraffic {
		return p
	}

	w := &p.Workload
	w.Kind = plan.OwnTraffic
	w.Corpus = plan.Literal(point.Workload)
	file, came := r.attached.Workload(point.Workload)
	switch {
	case came && path.IsAbs(file.Path):
		w.Traces = plan.Literal(file.Path)
	case came:
		w.Traces = plan.Workspace + "/" + plan.Literal(file.Path)
		p.Tree = options.Tree
	case path.IsAbs(point.Workload):
		w.Traces = w.Corpus
	default:
		w.Traces = plan.DatasetsDir + "/" + path.Base(point.Workload)
		p.Downloads = []plan.Download{
			{Repo: point.Workload, Type: "dataset", Dir: w.Traces, Timeout: plan.In(launch.DownloadTimeout)},
		}
	}
	return p
}
