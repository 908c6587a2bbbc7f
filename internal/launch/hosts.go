package launch

import (
	"fmt"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// MaxHosts is the most hosts that one row may ask for. The largest rows of InferenceX have 18.
const MaxHosts = 128

// ChooseHosts returns the hosts of a launch of a size. Given none, it returns loopback for a launch on one host, and
// makes up examples for a gang, so that it can be checked and printed without a fleet.
func ChooseHosts(given []plan.Host, size int) ([]plan.Host, error) {
	if size > MaxHosts {
		return nil, fmt.Errorf("the gang would have %d hosts, over the limit of %d", size, MaxHosts)
	}
	if given == nil && size == 1 {
		return []plan.Host{plan.Loopback}, nil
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
