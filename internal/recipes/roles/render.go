package roles

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes/gang"
	"gpusweep/internal/yamlfile"
)

// A builder writes the processes of a Spec into a launch.
type builder struct {
	*Spec
	launch *gang.Launch
	ranks  []*rank
	// head is the first member that has workers. The infra services are always on member 0.
	head int
	// infraReady is what workers and frontends wait for.
	infraReady []plan.Check
}

// Render lays the spec out on hosts, and adds its processes to a launch whose Point is set.
// With nil hosts, it uses examples.
func (s *Spec) Render(launch *gang.Launch, hosts []plan.Host) error {
	if err := s.check(); err != nil {
		return err
	}
	workers, size, err := s.place()
	if err != nil {
		return err
	}
	launch.Hosts, err = gang.ChooseHosts(hosts, size)
	if err != nil {
		return err
	}
	b := &builder{Spec: s, launch: launch, head: workers[0].leader()}
	b.ranks, err = s.divide(workers)
	if err != nil {
		return err
	}
	launch.HeadIndex, err = b.locate(s.Client)
	if err != nil {
		return fmt.Errorf("placing the client: %w", err)
	}

	if launch.Files == nil {
		launch.Files = map[string]string{}
	}
	launch.Mounts = append(launch.Mounts, plan.Mount{Source: plan.ResultDir, Target: LogDir})
	if s.Model == ModelDir {
		launch.MountWeights(ModelDir)
	}
	launch.Load.Model = s.ServedName
	launch.Load.Telemetry = s.telemetry()
	b.addInfra()
	launch.Processes = slices.Grow(launch.Processes, len(b.ranks)+1)
	for _, r := range b.ranks {
		b.addWorker(r)
	}
	if err := b.addFrontends(); err != nil {
		return err
	}
	launch.CountGPUs()
	return nil
}

// telemetry describes the engine's metrics. Behind Dynamo, every engine has them at /metrics.
func (s *Spec) telemetry() *plan.Telemetry {
	switch s.Engine {
	case SGLang:
		return &plan.SGLangTelemetry
	case VLLM:
		return &plan.VLLMTelemetry
	}
	telemetry := plan.TRTLLMTelemetry
	telemetry.MetricsPath = "/metrics"
	return &telemetry
}

// check refuses the combinations that cannot serve.
func (s *Spec) check() error {
	var names []job.Role
	for _, role := range s.Roles {
		names = append(names, role.Name)
	}
	aggregated := slices.Equal(names, []job.Role{job.RoleAgg})
	if !aggregated && !slices.Equal(names, []job.Role{job.RolePrefill, job.RoleDecode}) {
		return fmt.Errorf("a gang has prefill and decode workers, or only aggregated ones, and this has %v", names)
	}
	switch s.Frontend.Kind {
	case Dynamo:
		return nil
	case SGLangRouter:
		if s.Engine != SGLang {
			return fmt.Errorf("the sglang frontend cannot route to %s", s.Engine)
		}
		return nil
	case NoFrontend:
		if s.Engine != VLLM || !aggregated || s.Roles[0].Workers != 1 {
			return errors.New("the vllm frontend is for a single aggregated vLLM worker")
		}
		return nil
	}
	return fmt.Errorf("the frontend %q is not supported; the frontends are dynamo, sglang and vllm", s.Frontend.Kind)
}

// locate returns the member that a placement names.
func (b *builder) locate(placement Placement) (int, error) {
	var decodeLeaders []int
	for _, r := range b.ranks {
		if r.role.Name == job.RoleDecode && r.number == 0 {
			decodeLeaders = append(decodeLeaders, r.member)
		}
	}
	switch {
	case placement == "" || placement == OnHead:
		return b.head, nil
	case placement != OnFirstDecode && placement != OnLastDecode:
		return 0, fmt.Errorf("a placement is %s, %s or %s, not %q", OnHead, OnFirstDecode, OnLastDecode, placement)
	case len(decodeLeaders) == 0:
		return 0, fmt.Errorf("%s needs a decode worker", placement)
	case placement == OnFirstDecode:
		return decodeLeaders[0], nil
	}
	return decodeLeaders[len(decodeLeaders)-1], nil
}

// addWorker adds one process of a worker.
func (b *builder) addWorker(r *rank) {
	p := gang.Process{Member: r.member, Process: plan.Process{
		Name:   fmt.Sprintf("%s-%d", r.role.Name, r.index),
		Role:   r.role.Name,
		Worker: r.index,
		Rank:   r.number,
		GPUs:   r.gpus,
		Env:    b.workerEnv(r),
		Unset:  slices.Clone(r.role.Unset),
		After:  b.infraReady,
	}}
	if r.number > 0 {
		p.Name += fmt.Sprintf("-rank%d", r.number)
	}
	switch b.Engine {
	case SGLang:
		b.sglang(r, &p)
	case VLLM:
		b.vllm(r, &p)
	case TRTLLM:
		b.trtllm(r, &p)
	}
	b.joinMooncake(&p)

	if b.takesRequests(r) {
		port := b.servingPort(r)
		p.Ports = append(p.Ports, port)
		p.Ready = []plan.Check{b.launch.Check(plan.CheckHTTP, p, port, "/health", b.ReadyTimeout)}
		b.launch.WatchWorker(p, port)
	}
	b.launch.Processes = append(b.launch.Processes, p)
}

// servingPort is where a process that takes requests serves its health and its metrics.
func (b *builder) servingPort(r *rank) int {
	switch b.Frontend.Kind {
	case Dynamo:
		return r.systemPort
	case SGLangRouter:
		return r.httpPort
	}
	return publicPort
}

// workerEnv returns the variables that every engine gets.
func (b *builder) workerEnv(r *rank) map[string]string {
	env := b.dynamoEnv(b.Dialect.WorkerEnv)
	env["HEAD_NODE_IP"] = b.launch.Hosts[b.head].Address
	env["DYN_SYSTEM_PORT"] = strconv.Itoa(r.systemPort)

	fill := strings.NewReplacer("{node}", b.hostName(r.member), "{node_id}", strconv.Itoa(r.member-b.head))
	if b.Engine == TRTLLM {
		// All ranks get the leader's environment, as it is written.
		fill = strings.NewReplacer()
		env["DYN_SYSTEM_PORT"] = strconv.Itoa(r.systemPort - r.number)
		delete(env, "DYN_REQUEST_PLANE")
	}
	own := map[string]string{}
	maps.Copy(own, r.role.Env)
	maps.Copy(own, b.Env)
	for name, value := range own {
		env[name] = fill.Replace(value)
	}

	if len(r.gpus) < b.GPUsPerHost && !b.usesDeviceIDs() {
		env["CUDA_VISIBLE_DEVICES"] = commaList(r.gpus)
	}
	return env
}

// dynamoEnv returns the variables by which Dynamo's processes find each other, with a dialect's own.
func (b *builder) dynamoEnv(dialectEnv yamlfile.Map[string]) map[string]string {
	env := map[string]string{
		"ETCD_ENDPOINTS":    fmt.Sprintf("http://%s:%d", b.hostName(infraMember), etcdPort),
		"NATS_SERVER":       fmt.Sprintf("nats://%s:%d", b.hostName(infraMember), natsPort),
		"DYN_REQUEST_PLANE": b.requestPlane(),
	}
	if b.EventPlane != "" {
		env["DYN_EVENT_PLANE"] = b.EventPlane
	}
	for _, entry := range dialectEnv {
		env[entry.Key] = entry.Value
	}
	return env
}

func (b *builder) hostName(member int) string { return plan.Literal(b.launch.Hosts[member].Name) }

func (b *builder) requestPlane() string { return cmp.Or(b.RequestPlane, b.Dialect.RequestPlane) }

func commaList(numbers []int) string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = strconv.Itoa(n)
	}
	return strings.Join(texts, ",")
}
