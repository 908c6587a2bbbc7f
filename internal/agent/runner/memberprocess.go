package runner

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/agent/mpi"
	"gpusweep/internal/agent/peer"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/process"
)

// A memberProcess is one process of a member, from before its start.
type memberProcess struct {
	*plan.GangProcess
	cmd *exec.Cmd
	log *os.File
	// ranks brings an MPI follower the line that starts it.
	ranks chan peer.Ranks

	// The member's mutex guards these. running is nil until the process has started.
	running *process.Process
	status  job.ProcessStatus
}

// failure returns an error about the process that points to its log.
func (p *memberProcess) failure(format string, args ...any) error {
	return &loggedError{fmt.Errorf("the %s %s", p.Name, fmt.Sprintf(format, args...)), logName(p.Name)}
}

// prepareProcess opens a process's log and works out its command, so that starting it needs nothing more of the run.
func (m *member) prepareProcess(ctx context.Context, planned *plan.GangProcess) (*memberProcess, error) {
	log, err := m.run.openLog(logName(planned.Name))
	if err != nil {
		return nil, err
	}
	p := &memberProcess{GangProcess: planned, log: log, status: job.ProcessStatus{Name: planned.Name, State: job.ProcessWaiting}}
	if p.followsMPI() {
		p.ranks = make(chan peer.Ranks, 1)
		return p, nil
	}
	agent, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("finding the agent's own binary: %w", err)
	}
	if p.spansHostsByMPI() {
		return p, m.prepareMPILeader(ctx, p, agent)
	}
	if err := m.setCommand(ctx, p, m.argv(planned, plan.Literal(agent))); err != nil {
		return nil, err
	}
	if p.MPI != nil {
		// Even on one host, mpirun refuses to start unless it can find ssh, or something in its place.
		p.cmd.Env = append(p.cmd.Env, "OMPI_MCA_plm_rsh_agent="+agent+" "+mpi.RelayCommand)
	}
	return p, nil
}

// argv returns a process's command, with the programs that the agent supplies. Those listen only on the fabric.
func (m *member) argv(p *plan.GangProcess, agent string) []string {
	address := m.Host().Address
	switch {
	case p.NATS != nil:
		return []string{
			agent, "nats", "--host", address, "--port", strconv.Itoa(p.NATS.Port),
			"--max-payload", strconv.Itoa(p.NATS.MaxPayload), "--store-dir", plan.ScratchDir + "/nats",
		}
	case p.Proxy != nil:
		listen := net.JoinHostPort(address, strconv.Itoa(p.Proxy.Port))
		options := []string{agent, "proxy", "--listen", listen, "--hash-header=" + plan.Literal(p.Proxy.HashHeader)}
		return slices.Concat(options, p.Proxy.Upstreams)
	case p.IsEtcd() && m.run.site.Etcd != "":
		return slices.Concat([]string{plan.Literal(m.run.site.Etcd)}, p.Argv[1:])
	}
	return m.Command(p, "")
}

// setCommand prepares the command of a process, with its environment and its log.
func (m *member) setCommand(ctx context.Context, p *memberProcess, argv []string) error {
	unset := p.Unset
	if p.MPI != nil {
		unset = slices.Concat(unset, []string{"SLURM_*"})
	}
	delete(m.run.bound, plan.Unique) // each process draws its own
	cmd, err := m.run.command(ctx, plan.Process{Name: p.Name, Argv: argv, Env: m.environment(p.GangProcess), Unset: unset})
	if err != nil {
		return err
	}
	if cmd.Err != nil {
		return cmd.Err
	}
	cmd.Stdout = p.log
	cmd.Stderr = p.log
	p.cmd = cmd
	return nil
}

// environment returns the variables that the plan gives a process. A member's name in a URL becomes its
// fabric address, since the name may not resolve, or may resolve to an address on another network.
func (m *member) environment(p *plan.GangProcess) map[string]string {
	var namesAndAddresses []string
	for _, host := range m.Hosts {
		namesAndAddresses = append(namesAndAddresses, "://"+host.Name+":", "://"+net.JoinHostPort(host.Address, ""))
	}
	byAddress := strings.NewReplacer(namesAndAddresses...)

	env := map[string]string{}
	maps.Copy(env, m.Env)
	for name, value := range p.Env {
		env[name] = byAddress.Replace(value)
	}
	for name, directories := range p.Prepend {
		rest, planned := env[name]
		if !planned {
			rest = plan.Literal(os.Getenv(name))
		}
		env[name] = strings.TrimSuffix(directories+":"+rest, ":")
	}
	return env
}

// commandEnv puts the member's own variables under those of any command, and removes those that it unsets.
func (m *member) commandEnv(p plan.Process) map[string]string {
	env := map[string]string{}
	maps.Copy(env, m.Env)
	maps.Copy(env, p.Env)
	maps.DeleteFunc(env, func(name, _ string) bool { return p.Unsets(name) })
	return env
}

// bringUp starts a process once what it depends on is there, and waits until it is ready.
func (m *member) bringUp(ctx context.Context, p *memberProcess) error {
	for _, check := range p.After {
		m.update(func() { p.status.WaitingFor = &job.ProcessRef{Member: check.Member, Process: check.Process} })
		if err := m.await(ctx, check, ""); err != nil {
			return err
		}
	}
	if p.followsMPI() {
		if err := m.awaitMPILeader(ctx, p); err != nil {
			return err
		}
	}
	if err := m.start(ctx, p); err != nil {
		return err
	}
	for _, check := range p.Ready {
		if err := m.await(ctx, check, ""); err != nil {
			return &loggedError{err, logName(p.Name)}
		}
	}
	m.update(func() {
		if p.status.State == job.ProcessStarting {
			p.status.State = job.ProcessReady
		}
	})
	return nil
}

// start starts a process, unless the gang is stopping. Its exit, whenever that comes, aborts the run.
func (m *member) start(ctx context.Context, p *memberProcess) error {
	var running *process.Process
	var err error
	m.update(func() {
		running, err = process.Start(p.cmd)
		p.running = running
		p.status = job.ProcessStatus{Name: p.Name, State: job.ProcessStarting}
	})
	if err != nil {
		m.exited(p, p.failure("could not be started: %v", err))
		return err
	}
	if running == nil {
		return context.Canceled
	}
	m.run.logf("started the %s", p.Name)
	if p.spansHostsByMPI() {
		go m.watchRanks(ctx, p)
	}
	go func() {
		switch exit := running.Err(); {
		case exit != nil:
			m.exited(p, p.failure("died (%v)", exit))
		case !p.followsMPI(): // whose daemon detaches itself
			m.exited(p, p.failure("exited"))
		}
	}()
	return nil
}

// exited records that a process ended by itself, and ends the run.
func (m *member) exited(p *memberProcess, failure error) {
	m.update(func() {
		p.status.State = job.ProcessExited
		if m.exit == nil {
			m.exit = failure
		}
	})
	m.run.abort(failure)
}

// verify repeats the readiness checks. It finds an engine that died in a load's last
// moments, which fails too few requests to show, while its process has yet to exit.
func (m *member) verify(ctx context.Context) error {
	for _, p := range m.processes {
		for _, check := range p.Ready {
			check.Timeout = plan.In(finalProbe)
			if m.await(ctx, check, "") == nil {
				continue
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return p.failure("was no longer healthy at the end of the run")
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.exit
}
