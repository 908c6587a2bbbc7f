package layout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/plan"
)

const (
	// infraMember runs etcd, NATS and Mooncake's master. It is the head, unless it is dedicated to them.
	infraMember = 0

	infraTimeout    = 5 * time.Minute
	mooncakeTimeout = 2 * time.Minute

	mooncakeConfigFile = "mooncake_store_config.json"
)

// addInfra adds the services that workers depend on.
func (b *builder) addInfra() {
	if b.Frontend.Kind == Dynamo || b.DedicatedInfra {
		b.addService(infraTimeout, plan.Process{
			Name:  "nats",
			Role:  job.RoleInfra,
			NATS:  &plan.NATS{Listen: b.listen(natsPort), MaxPayload: cmp.Or(b.NATSPayloadMiB, 1) << 20},
			Ports: []int{natsPort},
		}, natsPort)
		b.addService(infraTimeout, plan.Process{
			Name:  "etcd",
			Role:  job.RoleInfra,
			Argv:  b.etcd(),
			Ports: []int{etcdPort, etcdPeerPort},
		}, etcdPort)
	}
	if b.Mooncake == nil {
		return
	}

	argv, ports := b.mooncakeMaster()
	master := plan.Process{Name: "mooncake-master", Role: job.RoleMooncake, Argv: argv, Ports: ports}
	b.addService(mooncakeTimeout, master, ports...)
	if b.Engine == engine.VLLM {
		address := launch.Quote(b.spec.Address(infraMember, mooncakePort))
		b.spec.Files[mooncakeConfigFile] = b.Mooncake.Config.With("master_server_address", address).String()
	}
}

// listen returns the ADDRESS:PORT that one of the agent's own services listens on.
func (b *builder) listen(port int) string {
	if b.spec.OnLoopback() {
		return b.spec.Address(infraMember, port)
	}
	return ":" + b.spec.Port(port)
}

func (b *builder) etcd() []string {
	argv := []string{
		plan.Etcd, "--data-dir", plan.ScratchDir + "/etcd",
		"--listen-client-urls", "http://" + b.spec.ListenHost() + ":" + b.spec.Port(etcdPort),
		"--advertise-client-urls", b.spec.URL(infraMember, etcdPort),
	}
	if b.spec.OnLoopback() { // etcd has a fixed port for its peers, even if it has none
		peer := b.spec.URL(infraMember, etcdPeerPort)
		argv = append(argv,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	}
	return argv
}

// mooncakeMaster returns the command of Mooncake's master, and the ports that show it to be ready.
func (b *builder) mooncakeMaster() (argv []string, ports []int) {
	argv = slices.Concat([]string{
		"mooncake_master",
		"--port=" + b.spec.Port(mooncakePort),
		"--enable_http_metadata_server=true",
		"--http_metadata_server_port=" + b.spec.Port(mooncakeMetadataPort),
	}, b.Dialect.MooncakeMaster, b.Mooncake.MasterArgs)
	ports = []int{mooncakePort, mooncakeMetadataPort}
	if i := slices.Index(argv, fmt.Sprintf("--metrics_port=%d", mooncakeMetricsPort)); i >= 0 {
		argv[i] = "--metrics_port=" + b.spec.Port(mooncakeMetricsPort)
		ports = append(ports, mooncakeMetricsPort)
	}
	if host := b.spec.ListenHost(); b.spec.OnLoopback() {
		argv = append(argv, "--rpc_address="+host, "--http_metadata_server_host="+host)
	}
	return argv, ports
}

// addService adds a process to the infra member, and has workers wait until some of its ports are open.
func (b *builder) addService(timeout time.Duration, service plan.Process, ports ...int) {
	p := launch.Process{Member: infraMember, Process: service}
	for _, port := range ports {
		p.Ready = append(p.Ready, b.spec.Check(plan.CheckTCP, p, port, "", timeout))
	}
	b.infraReady = append(b.infraReady, p.Ready...)
	b.spec.Processes = append(b.spec.Processes, p)
}

// joinMooncake tells a worker's process where the store is.
func (b *builder) joinMooncake(p *launch.Process) {
	if b.Mooncake == nil {
		return
	}
	p.Env["MOONCAKE_LOCAL_HOSTNAME"] = b.spec.Hosts[p.Member].Address
	maps.Copy(p.Env, b.Mooncake.Env)
	p.Env["MOONCAKE_MASTER"] = b.spec.Address(infraMember, mooncakePort)
	p.Env["MOONCAKE_TE_META_DATA_SERVER"] = b.spec.URL(infraMember, mooncakeMetadataPort) + "/metadata"
	if b.Engine == engine.VLLM {
		p.Env["MOONCAKE_CONFIG_PATH"] = launch.LogDir + "/" + mooncakeConfigFile
	}
}

// addFrontends adds what takes the requests, and says how the head knows that the gang is ready.
func (b *builder) addFrontends() error {
	spec := b.spec
	if b.Frontend.Kind == NoFrontend {
		leader := spec.Processes[len(spec.Processes)-len(b.ranks)]
		models := spec.Check(plan.CheckModels, leader, publicPort, "/v1/models", b.ReadyTimeout)
		spec.Head.Ready = append(slices.Clone(leader.Ready), models)
		spec.ServeAt(leader, publicPort)
		return nil
	}

	replicas := min(b.Frontend.Replicas, len(spec.Hosts)-b.head-1)
	if replicas <= 0 {
		member, err := b.locate(b.Frontend.Placement)
		if err != nil {
			return fmt.Errorf("placing the frontend: %w", err)
		}
		spec.ServeAt(b.addFrontend("frontend", member, publicPort), publicPort)
		return nil
	}

	proxy := launch.Process{Member: b.head, Process: plan.Process{
		Name:  "proxy",
		Role:  job.RoleProxy,
		Proxy: &plan.Proxy{Listen: b.listen(publicPort), HashHeader: strings.ToLower(b.Frontend.HashHeader)},
		Ports: []int{publicPort},
	}}
	proxy.Ready = []plan.Check{spec.Check(plan.CheckTCP, proxy, publicPort, "", infraTimeout)}
	spec.Processes = append(spec.Processes, proxy)
	for i := range replicas {
		member := b.head + 1 + i
		b.addFrontend(fmt.Sprintf("frontend-%d", i), member, replicaPort)
		proxy.Proxy.Upstreams = append(proxy.Proxy.Upstreams, spec.Address(member, replicaPort))
	}
	spec.ServeAt(proxy, publicPort)
	return nil
}

// addFrontend adds one frontend, and has the head wait until every worker has registered with it.
func (b *builder) addFrontend(name string, member, port int) launch.Process {
	p := launch.Process{Member: member, Process: plan.Process{
		Name:  name,
		Role:  job.RoleFrontend,
		Env:   map[string]string{},
		Ports: []int{port},
		After: b.infraReady,
	}}
	var registered plan.Check
	if b.Frontend.Kind == Dynamo {
		p.Argv = []string{"python3", "-m", "dynamo.frontend", "--http-port=" + b.spec.Port(port)}
		p.Env = b.dynamoEnv(b.Dialect.FrontendEnv)
		if b.Dialect.FrontendGetsEnvironment {
			maps.Copy(p.Env, b.Env)
		}
		registered = b.spec.Check(plan.CheckDynamo, p, port, "/health", b.ReadyTimeout)
	} else {
		p.Role = job.RoleRouter
		p.Argv = b.sglangRouter(port)
		registered = b.spec.Check(plan.CheckSGLangRouter, p, port, "/workers", b.ReadyTimeout)
	}
	p.Argv = append(p.Argv, b.Frontend.Args...)
	maps.Copy(p.Env, b.Frontend.Env)
	p.Ready = []plan.Check{b.spec.Check(plan.CheckTCP, p, port, "", b.ReadyTimeout)}

	for _, r := range b.ranks {
		switch {
		case !b.takesRequests(r):
		case r.role.Name == job.RolePrefill:
			registered.Prefill++
		default:
			registered.Decode++
		}
	}
	b.spec.Head.Ready = append(b.spec.Head.Ready, registered)
	b.spec.Processes = append(b.spec.Processes, p)
	return p
}

func (b *builder) sglangRouter(port int) []string {
	argv := []string{"python", "-m", "sglang_router.launch_router", "--pd-disaggregation"}
	if b.Roles[0].Name == job.RoleAgg {
		argv[len(argv)-1] = "--worker-urls"
	}
	for _, r := range b.ranks {
		if r.number > 0 {
			continue
		}
		url := b.spec.URL(r.member, r.httpPort)
		switch r.role.Name {
		case job.RolePrefill:
			argv = append(argv, "--prefill", url, b.spec.Port(r.bootstrapPort))
		case job.RoleDecode:
			argv = append(argv, "--decode", url)
		default:
			argv = append(argv, url)
		}
	}
	return append(argv, "--host", b.spec.ListenHost(), "--port", b.spec.Port(port))
}
