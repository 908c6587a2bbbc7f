package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"gpusweep/internal/node"
	"gpusweep/internal/process"
)

// A host is a simulated node. Its fault is known only to its own stand-ins.
type host struct{ name, gpu, label, fault string }

var hosts = []host{
	{"b300-001", "b300", "cluster:b300-nv", ""},
	{"b300-002", "b300", "cluster:b300-nv", ""},
	{"b300-003", "b300", "cluster:b300-nv", ""},
	{"mia1-p01-g09", "mi355x", "cluster:mi355x-amds", ""},
	{"mia1-p01-g10", "mi355x", "cluster:mi355x-amds", ""},
	{"mia1-p01-g11", "mi355x", "cluster:mi355x-amds", "crash:offload"},
	{"mia1-p01-g12", "mi355x", "cluster:mi355x-amds", ""},
}

// gangHosts run two gangs of two at first, so the bad one is sure to be a member.
var gangHosts = []host{
	{"b300-101", "b300", gangPool, ""},
	{"b300-102", "b300", gangPool, "crash"},
	{"b300-103", "b300", gangPool, ""},
	{"b300-104", "b300", gangPool, ""},
}

const gangPool = "cluster:b300-disagg"

// loopbackNetwork returns the first three numbers of some loopback addresses, for hosts that need the same ports. They
// are drawn at random, so that two demos can run at once. It returns "" where only 127.0.0.1 exists, as on macOS.
func loopbackNetwork() string {
	network := fmt.Sprintf("127.%d.%d", 1+rand.IntN(254), rand.IntN(256))
	listener, err := net.Listen("tcp", network+".1:0")
	if err != nil {
		return ""
	}
	listener.Close()
	return network
}

// tokenScale lets the generated traces, of a few thousand tokens, fill a cache
// as real ones of a hundred thousand do.
const tokenScale = 32

// A fleet is a set of agent processes with stand-ins on their PATH.
type fleet struct {
	dir, agent string
	hosts      []host
	agents     []*process.Process
}

func (f *fleet) start(ctx context.Context, natsURL string) (err error) {
	if f.agent, err = process.Sibling("agent"); err != nil {
		return err
	}
	simfleet, err := process.Sibling("simfleet")
	if err != nil {
		return err
	}
	f.hosts = hosts
	network := loopbackNetwork()
	if network != "" {
		f.hosts = slices.Concat(hosts, gangHosts)
	}
	for i, h := range f.hosts {
		home := filepath.Join(f.dir, h.name)
		tools := filepath.Join(home, "bin")
		if _, err := process.Output(ctx, time.Minute, simfleet, "install", tools, "--gpu", h.gpu); err != nil {
			return err
		}
		log, err := os.Create(filepath.Join(home, "agent.log"))
		if err != nil {
			return err
		}
		cmd := exec.Command(f.agent, "run", "--nats-url", natsURL, "--name", h.name, "--label", h.label, "--label", node.SimulatedLabel,
			"--work-dir", home, "--sandbox", "process", "--dram-gb", "3000", "--shm-gb", "1500")
		// Nothing else is on the PATH, so that a real GPU or vLLM is never touched.
		cmd.Env = []string{"PATH=" + tools, "SIMFLEET_HOME=" + home, "SIMFLEET_FAULT=" + h.fault, fmt.Sprint("SIMFLEET_SCALE=", tokenScale)}
		if h.label == gangPool {
			address := fmt.Sprint(network, ".", i)
			cmd.Args = append(cmd.Args, "--allow-gangs", "--fabric-address", address)
			cmd.Env = append(cmd.Env, "SIMFLEET_ADDRESS="+address)
		}
		cmd.Stdout = log
		cmd.Stderr = log
		cmd.SysProcAttr = new(syscall.SysProcAttr)
		process.SignalOnParentDeath(cmd.SysProcAttr, syscall.SIGTERM)
		agent, err := process.Start(cmd)
		log.Close()
		if err != nil {
			return err
		}
		f.agents = append(f.agents, agent)
	}
	return nil
}

// check returns an error if an agent has exited.
func (f *fleet) check() error {
	for i, agent := range f.agents {
		if agent.Exited(0) {
			said, _ := os.ReadFile(filepath.Join(f.dir, f.hosts[i].name, "agent.log")) // it only adds detail
			return fmt.Errorf("the agent of %s exited:\n%s", f.hosts[i].name, said[max(len(said)-1000, 0):])
		}
	}
	return nil
}

// stop stops the agents, and destroys whatever they leave running.
func (f *fleet) stop(ctx context.Context) error {
	errs := make([]error, len(f.agents))
	var stopping sync.WaitGroup
	for i, agent := range f.agents {
		stopping.Go(func() {
			agent.Stop(syscall.SIGTERM, 10*time.Second)
			_, errs[i] = process.Output(ctx, time.Minute, f.agent, "clean", "--work-dir", filepath.Join(f.dir, f.hosts[i].name))
		})
	}
	stopping.Wait()
	return errors.Join(errs...)
}
