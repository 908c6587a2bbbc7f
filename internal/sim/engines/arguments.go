package engines

import (
	"cmp"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

// arguments is the command line of a gang's process. Its stand-in reads what decides who
// connects to whom, and lets the hundreds of tuning flags in real recipes pass.
type arguments []string

func (a arguments) has(flag string) bool { return slices.Contains(a, flag) }

// value returns the last value of a flag that may have several names, or "".
func (a arguments) value(names ...string) string {
	found := ""
	for i, arg := range a {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, name):
		case joined:
			found = value
		case i+1 < len(a):
			found = a[i+1]
		}
	}
	return found
}

// number returns a flag's value, or 0.
func (a arguments) number(names ...string) int {
	n, _ := strconv.Atoi(a.value(names...))
	return n
}

// each returns, for each time that a flag is given, the words up to the next flag.
func (a arguments) each(flag string) (values [][]string) {
	for i, arg := range a {
		if arg != flag {
			continue
		}
		rest := a[i+1:]
		end := slices.IndexFunc(rest, func(word string) bool { return strings.HasPrefix(word, "--") })
		if end >= 0 {
			rest = rest[:end]
		}
		if len(rest) > 0 {
			values = append(values, rest)
		}
	}
	return values
}

// listenHost is where a server listens that was given a host, or none. On every interface, simulated hosts
// that share a network stack each keep to a loopback address of their own, which is in SIMFLEET_ADDRESS.
func listenHost(given string) string {
	const everyInterface = "0.0.0.0"
	if given != "" && given != everyInterface {
		return given
	}
	return cmp.Or(os.Getenv("SIMFLEET_ADDRESS"), everyInterface)
}

func listenAddress(host, port string) string { return net.JoinHostPort(listenHost(host), port) }
