package agent

import (
	"context"
	"time"

	"gpusweep/internal/agent/gpu"
	"gpusweep/internal/node"
	"gpusweep/internal/retry"
)

const (
	// checkInterval is how often an idle node that is ready runs its checks.
	checkInterval = time.Minute
	// recheckInterval is the same for a node that is not ready, since GPU memory drains in seconds.
	recheckInterval = 2 * time.Second
	// checksLimit is longer than the tools take to answer or to be given up on.
	checksLimit = 6 * time.Minute
)

// watchHost keeps the facts fresh while the node is idle. It is apart from
// the heartbeat, which a hung vendor tool must not block.
func (a *agent) watchHost(ctx context.Context) {
	var checkedAt, stockedAt time.Time
	for {
		stocked := a.Site.Stocked()
		due := a.facts.Load().Unready != "" || time.Since(checkedAt) > checkInterval || !stocked.Equal(stockedAt)
		if due && a.held() == "" {
			checkedAt = time.Now()
			stockedAt = stocked
			a.preflight(ctx)
		}
		if !retry.Sleep(ctx, recheckInterval) {
			return
		}
	}
}

// preflight refreshes the facts, and returns why the node cannot take a job, or "".
func (a *agent) preflight(ctx context.Context) string {
	// Nothing can interrupt a read of a dead file server, so the checks are left behind if they hang.
	checked := a.checking.DoChan("", func() (any, error) { return a.check(ctx), nil })
	select {
	case result := <-checked:
		return result.Val.(string)
	case <-ctx.Done():
		return "the agent is stopping"
	case <-time.After(checksLimit):
		stuck := "the checks have not ended in " + checksLimit.String() + "; is a file system stuck?"
		a.setUnready(stuck)
		return stuck
	}
}

// check is the work of preflight. Only one runs at a time.
func (a *agent) check(ctx context.Context) (unready string) {
	if lowOnDisk(a.WorkDir) {
		prune(a.WorkDir, 0)
	} else {
		keepReserve(a.WorkDir)
	}
	s := a.expectedHost().survey(ctx)
	facts := s.facts(ctx)
	facts.Unready, facts.Warnings = summarize(s.check())
	if facts.Unready == "" {
		a.gpusWhenReady.Store(int64(len(s.gpus.Devices)))
	}
	a.setFacts(facts)
	return a.secrets.maskText(facts.Unready)
}

// expectedHost is the host as the operator describes it. Without --gpus, it is
// expected to have the GPUs that it had when it last passed its checks.
func (a *agent) expectedHost() Host {
	host := a.Host
	if host.GPUs == 0 {
		host.GPUs = int(a.gpusWhenReady.Load())
	}
	return host
}

// hostFault looks at the GPUs again after a failure, and returns what is wrong that no
// job could have caused on a sound host, or "". That is the host's own evidence. Held
// memory, heat, and a full disk or /dev/shm are not, since a job leaves those behind.
func (a *agent) hostFault(ctx context.Context) string {
	for _, check := range gpuChecks(gpu.Inspect(ctx), a.expectedHost().gpuExpectations()) {
		if check.Problem != "" && gpu.Topic(check.Name).Hardware() {
			return a.secrets.maskText(check.Name + ": " + check.Problem)
		}
	}
	return ""
}

func (a *agent) setUnready(reason string) {
	facts := *a.facts.Load()
	facts.Unready = reason
	a.setFacts(facts)
}

// setFacts changes what the heartbeats say of the host. It masks the fields that quote a tool.
func (a *agent) setFacts(facts node.Facts) {
	facts.Unready = a.secrets.maskText(facts.Unready)
	facts.GPUError = a.secrets.maskText(facts.GPUError)
	var warnings []string
	for _, warning := range facts.Warnings {
		warnings = append(warnings, a.secrets.maskText(warning))
	}
	facts.Warnings = warnings

	before := a.facts.Swap(&facts)
	if before.Unready != facts.Unready {
		a.beatSoon()
	}
}
