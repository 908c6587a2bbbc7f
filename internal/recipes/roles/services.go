package roles

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes/gang"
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
			NATS:  &plan.NATS{Listen: ":" + strconv.Itoa(natsPort), MaxPayload: cmp.Or(b.NATSPayloadMiB, 1) << 20},
			Ports: []int{natsPort},
		}, natsPort)
		b.addService(infraTimeout, plan.Process{
			Name: "etcd",
			Role: job.RoleInfra,
			Argv: []string{
				plan.Etcd, "--data-dir", plan.ScratchDir + "/etcd",
				"--listen-client-urls", fmt.Sprintf("http://0.0.0.0:%d", etcdPort),
				"--advertise-client-urls", b.launch.URL(infraMember, etcdPort),
			},
			Ports: []int{etcdPort, etcdPeerPort},
		}, etcdPort)
	}
	if b.Mooncake == nil {
		return
	}

	argv := slices.Concat([]string{
		"mooncake_master",
		fmt.Sprintf("--port=%d", mooncakePort),
		"--enable_http_metadata_server=true",
		fmt.Sprintf("--http_metadata_server_port=%d", mooncakeMetadataPort),
	}, b.Dialect.MooncakeMaster, b.Mooncake.MasterArgs)
	ports := []int{mooncakePort, mooncakeMetadataPort}
	if slices.Contains(argv, fmt.Sprintf("--metrics_port=%d", mooncakeMetricsPort)) {
		ports = append(ports, mooncakeMetricsPort)
	}
	master := plan.Process{Name: "mooncake-master", Role: job.RoleMooncake, Argv: argv, Ports: ports}
	b.addService(mooncakeTimeout, master, ports...)
	if b.Engine == VLLM {
		address := gang.Quote(b.launch.Address(infraMember, mooncakePort))
		b.launch.Files[mooncakeConfigFile] = b.Mooncake.Config.With("master_server_address", address).String()
	}
}

// addService adds a process to the infra member, and has workers wait until some of its ports are open.
func (b *builder) addService(timeout time.Duration, service plan.Process, ports ...int) {
	p := gang.Process{Member: infraMember, Process: service}
	for _, port := range ports {
		p.Ready = append(p.Ready, b.launch.Check(plan.CheckTCP, p, port, "", timeout))
	}
	b.infraReady = append(b.infraReady, p.Ready...)
	b.launch.Processes = append(b.launch.Processes, p)
}

// joinMooncake tells a worker's process where the store is.
func (b *builder) joinMooncake(p *gang.Process) {
	if b.Mooncake == nil {
		return
	}
	p.Env["MOONCAKE_LOCAL_HOSTNAME"] = b.launch.Hosts[p.Member].Address
	maps.Copy(p.Env, b.Mooncake.Env)
	p.Env["MOONCAKE_MASTER"] = b.launch.Address(infraMember, mooncakePort)
	p.Env["MOONCAKE_TE_META_DATA_SERVER"] = b.launch.URL(infraMember, mooncakeMetadataPort) + "/metadata"
	if b.Engine == VLLM {
		p.Env["MOONCAKE_CONFIG_PATH"] = LogDir + "/" + mooncakeConfigFile
	}
}

// addFrontends adds what takes the requests, and says how the head knows that the gang is ready.
func (b *builder) addFrontends() error {
	launch := b.launch
	if b.Frontend.Kind == NoFrontend {
		leader := launch.Processes[len(launch.Processes)-len(b.ranks)]
		models := launch.Check(plan.CheckModels, leader, publicPort, "/v1/models", b.ReadyTimeout)
		launch.Head.Ready = append(slices.Clone(leader.Ready), models)
		launch.ServeAt(leader, publicPort)
		return nil
	}

	replicas := min(b.Frontend.Replicas, len(launch.Hosts)-b.head-1)
	if replicas <= 0 {
		member, err := b.locate(b.Frontend.Placement)
		if err != nil {
			return fmt.Errorf("placing the frontend: %w", err)
		}
		launch.ServeAt(b.addFrontend("frontend", member, publicPort), publicPort)
		return nil
	}

	proxy := gang.Process{Member: b.head, Process: plan.Process{
		Name:  "proxy",
		Role:  job.RoleProxy,
		Proxy: &plan.Proxy{Listen: ":" + strconv.Itoa(publicPort), HashHeader: strings.ToLower(b.Frontend.HashHeader)},
		Ports: []int{publicPort},
	}}
	proxy.Ready = []plan.Check{launch.Check(plan.CheckTCP, proxy, publicPort, "", infraTimeout)}
	launch.Processes = append(launch.Processes, proxy)
	for i := range replicas {
		member := b.head + 1 + i
		b.addFrontend(fmt.Sprintf("frontend-%d", i), member, replicaPort)
		proxy.Proxy.Upstreams = append(proxy.Proxy.Upstreams, launch.Address(member, replicaPort))
	}
	launch.ServeAt(proxy, publicPort)
	return nil
}

// addFrontend adds one frontend, and has the head wait until every worker has registered with it.
func (b *builder) addFrontend(name string, member, port int) gang.Process {
	p := gang.Process{Member: member, Process: plan.Process{
		Name:  name,
		Role:  job.RoleFrontend,
		Env:   map[string]string{},
		Ports: []int{port},
		After: b.infraReady,
	}}
	var registered plan.Check
	if b.Frontend.Kind == Dynamo {
		p.Argv = []string{"python3", "-m", "dynamo.frontend", fmt.Sprintf("--http-port=%d", port)}
		p.Env = b.dynamoEnv(b.Dialect.FrontendEnv)
		if b.Dialect.FrontendGetsEnvironment {
			maps.Copy(p.Env, b.Env)
		}
		registered = b.launch.Check(plan.CheckDynamo, p, port, "/health", b.ReadyTimeout)
	} else {
		p.Role = job.RoleRouter
		p.Argv = b.sglangRouter(port)
		registered = b.launch.Check(plan.CheckSGLangRouter, p, port, "/workers", b.ReadyTimeout)
	}
	p.Argv = append(p.Argv, b.Frontend.Args...)
	maps.Copy(p.Env, b.Frontend.Env)
	p.Ready = []plan.Check{b.launch.Check(plan.CheckTCP, p, port, "", b.ReadyTimeout)}

	for _, r := range b.ranks {
		switch {
		case !b.takesRequests(r):
		case r.role.Name == job.RolePrefill:
			registered.Prefill++
		default:
			registered.Decode++
		}
	}
	b.launch.Head.Ready = append(b.launch.Head.Ready, registered)
	b.launch.Processes = append(b.launch.Processes, p)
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
		url := b.launch.URL(r.member, r.httpPort)
		switch r.role.Name {
		case job.RolePrefill:
			argv = append(argv, "--prefill", url, strconv.Itoa(r.bootstrapPort))
		case job.RoleDecode:
			argv = append(argv, "--decode", url)
		default:
			argv = append(argv, url)
		}
	}
	return append(argv, "--host", "0.0.0.0", "--port", strconv.Itoa(port))
}
