package host

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"gpusweep/internal/node"
)

func TestChooseAddress(t *testing.T) {
	withAddresses := func(name string, addresses ...string) networkInterface {
		found := networkInterface{name: name}
		for _, address := range addresses {
			ip, network, _ := net.ParseCIDR(address)
			found.networks = append(found.networks, &net.IPNet{IP: ip, Mask: network.Mask})
		}
		return found
	}
	interfaces := []networkInterface{
		withAddresses("lo", "127.0.0.1/8"), withAddresses("eth0", "fe80::1/64", "10.0.0.5/24"), withAddresses("ib0"),
	}
	for given, want := range map[node.Fabric]string{
		{Interface: "eth0"}:                    "eth0 10.0.0.5 <nil>",
		{Address: "10.0.0.5"}:                  "eth0 10.0.0.5 <nil>",
		{Address: "127.3.0.2"}:                 "lo 127.3.0.2 <nil>",
		{Address: "10.0.0.6"}:                  "no interface that is up has the address 10.0.0.6",
		{Interface: "ib0"}:                     "no interface ib0 that is up and has an IPv4 address",
		{Interface: "lo", Address: "10.0.0.5"}: "does not have the address 10.0.0.5",
	} {
		fabric, err := chooseAddress(given, interfaces)
		if got := fmt.Sprintf("%s %s %v", fabric.Interface, fabric.Address, err); !strings.Contains(got, want) {
			t.Errorf("%+v gives %q, want %q", given, got, want)
		}
	}
}
