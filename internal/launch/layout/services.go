package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/plan"
)

// The further placements of a service. It may also name a role, for one instance on each of that role's hosts.
const (
	OnInfra   Placement = "infra"
	OnWorkers Placement = "workers"
	OnAll     Placement = "all"
)

// LMCacheServer is the type of the service that the connector LMCacheMP talks to.
const LMCacheServer = "lmcache-server"

// NamedPorts are those that a recipe may write out, to reach the frontend or a service.
var NamedPorts = []int{publicPort, mooncakePort, mooncakeMetadataPort, lmcachePort, lmcacheHTTPPort}

// A Service is a process that runs beside the workers. Its texts may hold names such as {node} and {head_ip}.
type Service struct {
	Name string
	// LMCache makes it LMCache's server, which has a command and a check unless it is given others.
	LMCache       bool
	Command, Args []string
	Env           map[string]string
	// Preamble is a script that the service's shell runs first.
	Preamble string
	// Discovers tells it where etcd and NATS are.
	Discovers bool
	On        Placement
	// AfterFrontend starts it once the frontend is ready. Otherwise the workers wait for it.
	AfterFrontend bool
	// Port, if not 0, shows it to be ready: by answering at Path, or without one by being open.
	Port    int
	Path    string
	Timeout time.Duration
}

// addServices adds those of one phase, each to start once the checks so far pass. It returns those with their own.
func (b *builder) addServices(afterFrontend bool, checks []plan.Check) []plan.Check {
	for _, s := range b.Services {
		if s.AfterFrontend != afterFrontend {
			continue
		}
		after := slices.Clone(checks)
		members := b.membersOf(s.On)
		for index, member := range members {
			name := s.Name
			if len(members) > 1 {
				name = fmt.Sprintf("%s-%d", name, index)
			}
			p := b.service(s, name, member, index)
			p.After = after
			checks = append(checks, p.Ready...)
			b.spec.Processes = append(b.spec.Processes, p)
		}
	}
	return checks
}

// membersOf returns the hosts that a service's placement names.
func (b *builder) membersOf(on Placement) (members []int) {
	switch on {
	case OnHead:
		return []int{b.head}
	case OnInfra:
		return []int{infraMember}
	case OnAll:
		return count(0, len(b.spec.Hosts))
	}
	for _, r := range b.ranks {
		if on == OnWorkers || on == Placement(r.role.Name) {
			members = append(members, r.member)
		}
	}
	return slices.Compact(members)
}

// service returns one instance of a service.
func (b *builder) service(s Service, name string, member, index int) launch.Process {
	spec := b.spec
	if s.LMCache && s.Command == nil {
		s.Command = []string{
			"lmcache", "server", "--host", spec.ListenHost(), "--port", spec.Port(lmcachePort),
			"--http-host", spec.ListenHost(), "--http-port", spec.Port(lmcacheHTTPPort),
		}
	}
	if s.LMCache && s.Port == 0 {
		s.Port, s.Path = lmcacheHTTPPort, "/healthcheck"
	}
	fill := strings.NewReplacer(
		"{node}", b.hostName(member), "{node_ip}", spec.Hosts[member].Address, "{node_id}", strconv.Itoa(member-b.head),
		"{index}", strconv.Itoa(index), "{role}", string(s.On), "{gpus_per_node}", strconv.Itoa(b.GPUsPerHost),
		"{head_node}", b.hostName(b.head), "{head_ip}", spec.Hosts[b.head].Address,
		"{infra_node}", b.hostName(infraMember), "{infra_ip}", spec.Hosts[infraMember].Address,
		"{master_port}", spec.Port(mooncakePort), "{metadata_port}", spec.Port(mooncakeMetadataPort),
	)
	p := launch.Process{Member: member, ShownAs: job.Role(s.Name), Process: plan.Process{
		Name: name, Role: job.RoleSidecar, Env: map[string]string{},
	}}
	if s.Preamble != "" {
		p.Argv = []string{"bash", "-c", fill.Replace(strings.TrimSpace(s.Preamble)) + "\nexec \"$@\"", name}
	}
	for _, word := range slices.Concat(s.Command, s.Args) {
		p.Argv = append(p.Argv, fill.Replace(word))
	}
	if s.Discovers {
		p.Env = b.discoveryEnv()
	}
	for variable, value := range s.Env {
		p.Env[variable] = fill.Replace(value)
	}
	if s.Port != 0 {
		kind := plan.CheckHTTP
		if s.Path == "" {
			kind = plan.CheckTCP
		}
		p.Ports = []int{s.Port}
		p.Ready = []plan.Check{spec.Check(kind, p, s.Port, s.Path, cmp.Or(s.Timeout, serviceTimeout))}
	}
	return p
}
