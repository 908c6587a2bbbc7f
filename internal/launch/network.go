package launch

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"time"

	"gpusweep/internal/plan"
)

// OnLoopback reports whether the launch has one host to itself, and so is reached from no other.
func (s *Spec) OnLoopback() bool {
	return len(s.Hosts) == 1 && s.Hosts[0].Address == plan.Loopback.Address
}

// ListenHost is the address that the launch's servers listen on.
func (s *Spec) ListenHost() string {
	if s.OnLoopback() {
		return plan.Loopback.Address
	}
	return "0.0.0.0"
}

// Port writes a port. The hosts of a gang must agree on its number, and a host by itself picks a free one.
func (s *Spec) Port(number int) string {
	if s.OnLoopback() && !slices.Contains(s.FixedPorts, number) {
		return plan.NamedPort(strconv.Itoa(number))
	}
	return strconv.Itoa(number)
}

// Address returns a port of a member as ADDRESS:PORT.
func (s *Spec) Address(member, port int) string {
	return net.JoinHostPort(s.Hosts[member].Address, s.Port(port))
}

// URL returns the root of an HTTP server on a member.
func (s *Spec) URL(member, port int) string { return "http://" + s.Address(member, port) }

// Check returns a check of a port of a process. A TCP check has no path.
func (s *Spec) Check(kind plan.CheckKind, p Process, port int, path string, timeout time.Duration) plan.Check {
	target := s.URL(p.Member, port) + path
	if kind == plan.CheckTCP {
		target = s.Address(p.Member, port)
	}
	return plan.Check{Kind: kind, Target: target, Member: p.Member, Process: p.Name, Timeout: plan.In(timeout)}
}

// firstRequestTimeout is how long a router that calls itself ready may take to answer its first request.
const firstRequestTimeout = 10 * time.Minute

// ServeAt says that the load goes to a port of a process, and ends readiness with a request to it.
func (s *Spec) ServeAt(p Process, port int) {
	s.Load.URL = s.URL(p.Member, port)
	check := s.Check(plan.CheckCompletion, p, port, "/v1/completions", firstRequestTimeout)
	s.Head.Ready = append(s.Head.Ready, check)
}

// WatchWorker lists the port on which a process of a worker serves its metrics.
func (s *Spec) WatchWorker(p Process, port int) {
	url := s.URL(p.Member, port)
	s.Load.EngineURL = cmp.Or(s.Load.EngineURL, url)
	path := "/metrics"
	if s.Load.Telemetry != nil {
		path = cmp.Or(s.Load.Telemetry.MetricsPath, path)
	}
	endpoint := plan.Endpoint{Role: p.Role, Worker: p.Worker, Member: p.Member, URL: url + path}
	s.Head.Metrics = append(s.Head.Metrics, endpoint)
}
