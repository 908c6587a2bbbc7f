package agent

import (
	"context"
	"encoding/json"

	"gpusweep/internal/access"
	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/bus"
	"gpusweep/internal/failure"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
)

// storeMembership writes what only a gang's member needs. The secret is kept from
// the host's other users, since it lets its holder start processes on members.
func (a *agent) storeMembership(dir rundir.Dir, secret string) error {
	if err := rundir.WriteJSON(dir.Path(rundir.FactsFile), a.facts.Load()); err != nil {
		return err
	}
	quoted, err := json.Marshal(secret)
	if err != nil {
		return err
	}
	return access.WriteSecret(dir.Path(rundir.GangSecretFile), string(quoted))
}

// recallFacts has an agent that takes over a member say at once what the last one said of the host. If it called
// itself unready until it had looked, a head that asked just then would get no further load, and the launch
// would be lost.
func (a *agent) recallFacts(dir rundir.Dir) {
	facts, err := rundir.ReadJSON[node.Facts](dir.Path(rundir.FactsFile))
	if err != nil {
		return // the attempt is not a member
	}
	facts.Agent = a.Version
	a.setFacts(facts)
}

// markPhase tells a member's runner how far its gang has got. If that fails, the next heartbeat brings the phase again.
func (a *agent) markPhase(orders *bus.GangOrders) {
	dir := attemptDir(a.WorkDir, orders.Attempt)
	if orders.Phase == job.GangChecking || orders.Phase == job.GangReleased {
		_, _ = dir.Mark(rundir.CheckPeersFile)
	}
	if orders.Phase == job.GangReleased {
		_, _ = dir.Mark(rundir.ReleaseFile)
	}
}

// errorBeforeStop returns what a stopped member's logs or GPUs show to have gone wrong before the stop, or nil.
// An engine can log a fatal error and stay alive, in which case another member is the first to fail.
func (a *agent) errorBeforeStop(ctx context.Context, dir rundir.Dir) (*job.Failure, error) {
	p, _ := rundir.ReadJSON[plan.Plan](dir.Path(rundir.PlanFile)) // without a plan, nothing ran
	if !p.Member.InGang() || len(p.Member.Processes) == 0 || !dir.Has(rundir.ReleaseFile) {
		return nil, nil
	}
	f := &job.Failure{Stage: job.StageServer, Message: "the member was stopped with its gang"}
	f.Log = p.Member.Processes[0].Name + ".log" // any but the runner's own, whose steps succeeded
	if err := a.explain(ctx, dir, f); err != nil {
		return nil, err
	}
	logged := f.Line > 0 && f.Class != failure.Healthy && f.Class != failure.Unknown
	if !logged && f.HostFault == "" {
		return nil, nil
	}
	return f, nil
}
