package runner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"gpusweep/internal/agent/peer"
	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
)

// A member is the part of a run that belongs to a gang. Its stages are in this file. Its files are in memberfiles.go,
// its processes in memberprocess.go, its dealings with other members in peers.go, and its end in teardown.go.
type member struct {
	*plan.Member
	run    *run
	secret string
	server *http.Server
	// unmounted has the mounts that the sandbox has not made, whose paths are rewritten in commands.
	unmounted plan.Member
	processes []*memberProcess

	// dismissed says that the gang is over, as learnt from a peer or from the head's silence.
	dismissed atomic.Bool
	// headHeard is when the head last called.
	headHeard atomic.Pointer[time.Time]

	meterMu sync.Mutex
	meter   *meter

	// mu guards what follows, and the state of each process.
	mu          sync.Mutex
	step        job.MemberStep
	unreachable []int
	// client is the head's own entry among the processes.
	client job.ProcessStatus
	// frozen says that the gang is stopping, after which no process starts or changes its state.
	frozen bool
	// exit describes the first process that ended by itself.
	exit error
}

func newMember(r *run) *member {
	return &member{
		Member: r.plan.Member,
		run:    r,
		client: job.ProcessStatus{Name: job.LoadProcess, State: job.ProcessWaiting},
	}
}

func (m *member) isHead() bool { return m.Head != nil }

// stages lists what a member does, up to the head's first load. A follower's last stage never succeeds.
func (m *member) stages() []stage {
	last := m.follow
	if m.isHead() {
		last = m.awaitGang
	}
	stages := []stage{
		{job.StageDownload, m.download},
		{job.StagePrepare, m.prepare},
		{job.StageServer, func(ctx context.Context) error {
			m.launch(ctx)
			return last(ctx)
		}},
	}
	if m.isHead() && m.run.plan.SharedServer == nil {
		return append(stages, m.run.loadStages()...)
	}
	return stages
}

// download fetches the member's inputs. A host that runs only services needs no weights.
func (m *member) download(ctx context.Context) error {
	if err := m.findMounts(); err != nil {
		return fmt.Errorf("preparing the mounts: %w", err)
	}
	if err := m.findEtcd(ctx); err != nil {
		return fmt.Errorf("the gang needs etcd, and the agent was given none with --etcd: %w", err)
	}
	if len(m.run.plan.Downloads) == 0 && m.run.plan.Needs.GPUs == 0 && !m.isHead() {
		return nil
	}
	return m.run.download(ctx)
}

// prepare is the stage that ends with the gang's release. All that can fail on one host alone is done
// here, since a member that fails before the release is replaced at no cost to the job.
func (m *member) prepare(ctx context.Context) error {
	if err := m.writeCopies(); err != nil {
		return fmt.Errorf("writing the recipe's files: %w", err)
	}
	if err := m.linkWeights(ctx); err != nil {
		return fmt.Errorf("showing the engines the weights: %w", err)
	}
	if err := m.run.prepare(ctx); err != nil {
		return err
	}
	if err := checkPorts(m.Host().Address, m.Ports()); err != nil {
		return err
	}
	for i := range m.Processes {
		p, err := m.prepareProcess(ctx, &m.Processes[i])
		if err != nil {
			return fmt.Errorf("preparing the %s: %w", m.Processes[i].Name, err)
		}
		m.processes = append(m.processes, p)
	}
	if err := m.listen(ctx); err != nil {
		return fmt.Errorf("listening for the other members: %w", err)
	}
	m.update(func() { m.step = job.MemberPrepared })

	ctx, cancel := within(ctx, plan.ReleaseWait, "the gang had not been released")
	defer cancel()
	m.run.logf("waiting for the other members to prepare")
	if err := poll(ctx, func() bool { return m.run.dir.Has(rundir.CheckPeersFile) }); err != nil {
		return err
	}
	unreachable := m.checkPeers(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx) // the check was cut short, and shows nothing
	}
	m.update(func() {
		m.step = job.MemberChecked
		m.unreachable = unreachable
	})
	return poll(ctx, func() bool { return m.run.dir.Has(rundir.ReleaseFile) })
}

// checkPorts finds a stray process on one of a member's ports, which would otherwise answer in an engine's place.
func checkPorts(address string, ports []int) error {
	// Engines listen on every interface. Members with loopback addresses share a machine, and keep to their own.
	host := ""
	if net.ParseIP(address).IsLoopback() {
		host = address
	}
	for _, port := range ports {
		listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
		if err != nil {
			return fmt.Errorf("the gang needs port %d on this host: %w", port, err)
		}
		listener.Close()
	}
	return nil
}

// launch sets every process going. The failure of any aborts the run.
func (m *member) launch(ctx context.Context) {
	m.run.logf("the gang is released")
	m.update(func() { m.step = job.MemberLaunched })
	for _, p := range m.processes {
		go func() {
			if err := m.bringUp(ctx, p); err != nil {
				m.run.abort(err)
			}
		}()
	}
}

// follow waits for the gang's end. The head gives up on a member that it cannot reach, so a
// member that has not heard from the head for much longer than that has nothing left to serve.
func (m *member) follow(ctx context.Context) error {
	m.headHeard.Store(new(time.Now()))
	if err := poll(ctx, func() bool { return time.Since(*m.headHeard.Load()) > headSilence }); err != nil {
		return err
	}
	m.run.logf("nothing has been heard from the head for %s, so the gang is over", headSilence)
	m.dismissed.Store(true)
	return errors.New("the head has gone")
}

// awaitGang waits, on the head, until the gang has answered a real request.
func (m *member) awaitGang(ctx context.Context) error {
	r := m.run
	for index := range m.Hosts {
		if index != m.Index {
			go m.watchPeer(ctx, index)
		}
	}
	model, err := r.expand(ctx, r.plan.Workload.Model)
	if err != nil {
		return err
	}
	for _, check := range m.Head.Ready {
		m.update(func() { m.client.WaitingFor = &job.ProcessRef{Member: check.Member, Process: check.Process} })
		if err := m.await(ctx, check, model); err != nil {
			return err
		}
	}
	m.update(func() { m.client = job.ProcessStatus{Name: job.LoadProcess, State: job.ProcessReady} })
	r.logf("the gang is ready")

	r.measurement.Environment.Engine = engineVersion(ctx, r.plan.Workload.EngineURL, r.plan.Workload.Telemetry)
	substitutions, err := m.gatherSubstitutions(ctx)
	for _, substitution := range substitutions {
		r.commands = append(r.commands, "# "+substitution)
	}
	return err
}

// update changes the member's state and journals it, unless the gang is stopping.
func (m *member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.frozen {
		return
	}
	change()
	if err := m.report(); err != nil {
		m.run.abort(err)
	}
}

// report journals the member's status. The caller holds mu, which keeps the reports in order.
func (m *member) report() error {
	status := job.MemberStatus{Step: m.step, Unreachable: m.unreachable}
	for _, p := range m.processes {
		status.Processes = append(status.Processes, p.status)
	}
	behind := func(p job.ProcessStatus) bool { return p.State != job.ProcessReady }
	if m.step == job.MemberLaunched && !slices.ContainsFunc(status.Processes, behind) {
		m.step = job.MemberReady
		status.Step = m.step
	}
	if m.isHead() {
		status.Processes = append(status.Processes, m.client)
	}
	return m.run.record(journal.Event{Member: &status})
}

func (m *member) caller() peer.Caller { return peer.Caller{Member: m.Index, Head: m.isHead()} }
