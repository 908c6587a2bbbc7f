package job

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strings"
)

// loopback stands for every name that a host has for itself.
const loopback = "localhost"

// EndpointAddress returns the host and port of the point's endpoint, spelt one way, or "" if it has none.
// It looks no name up, since the nodes may not get the answer that the orchestrator does.
func (p Point) EndpointAddress() string {
	parsed, err := url.Parse(p.Endpoint)
	if err != nil || parsed.Host == "" {
		return p.Endpoint
	}
	host := strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
	if ip, err := netip.ParseAddr(host); err == nil {
		ip = ip.Unmap()
		host = ip.String()
		if ip.IsLoopback() || ip.IsUnspecified() {
			host = loopback
		}
	}
	usualPort := "80"
	if parsed.Scheme == "https" {
		usualPort = "443"
	}
	return net.JoinHostPort(host, cmp.Or(strings.TrimLeft(parsed.Port(), "0"), usualPort))
}

// EndpointIsLocal reports whether the job loads an endpoint on whichever node runs it.
func (n *Needs) EndpointIsLocal() bool { return strings.HasPrefix(n.Endpoint, loopback+":") }
