package agent

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"time"

	"gpusweep/internal/agent/gpu"
	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/sandbox"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
)

const (
	watchInterval = 50 * time.Millisecond
	// cancelGrace is how long a cancelled runner may take before it is destroyed.
	cancelGrace = 15 * time.Second
	// overtime is added to the plan's own limits, which only a stuck runner passes.
	overtime = 15 * time.Minute
)

// A launch is written before the sandbox starts, so it starts at most once.
type launch struct {
	At time.Time `json:"at"`
	// KernelLog is where that log ended, or absent if it cannot be read.
	KernelLog *float64 `json:"kernel_log,omitempty"`
	// Pilot is the Slurm job that it started in, if any.
	Pilot string `json:"pilot,omitempty"`
}

// supervise runs the attempt to its end and journals that. Every step can be
// repeated, by this agent or the next.
func (a *agent) supervise(ctx context.Context, dir rundir.Dir) error {
	if !dir.Has(rundir.PlanFile) {
		return nil // someone has deleted the directory, as the next claim will show
	}
	sofar, err := journal.Read(dir.Path(journal.Agent))
	if err != nil || sofar.Empty {
		return err
	}
	var trouble string
	if !dir.Has(launchFile) && !dir.Has(rundir.CancelFile) && !dir.Has(evictedFile) {
		if err := a.launch(ctx, dir); err != nil {
			trouble = "cannot start the sandbox: " + err.Error()
		}
	}
	box, err := sandbox.Find(dir)
	if err != nil {
		return err
	}
	if box != nil && trouble == "" && sofar.End == nil {
		if trouble, err = watch(ctx, dir, box, true); err != nil {
			return err
		}
	}
	var environment job.Environment
	var survivors error
	// A sandbox that is kept open does not hold up its result.
	kept := box != nil && trouble == "" && dir.Has(rundir.KeptFile)
	if box != nil {
		if environment = a.environment(ctx, box); !kept {
			survivors = box.Stop()
		}
	}
	// A result waits neither for survivors nor for an image to be removed, but the node does.
	lingers := kept || box != nil && box.Unpacked()
	event := journal.Event{Empty: survivors == nil && !lingers}
	if sofar.End == nil {
		if event.End, err = a.conclude(ctx, dir, cmp.Or(trouble, "the agent was stopped as it started the sandbox")); err != nil {
			return err
		}
		if m := event.End.Measurement; m != nil && box != nil {
			environment.Engine, environment.Commands = m.Environment.Engine, m.Environment.Commands
			m.Sandbox, m.Environment = box.Kind, environment
		}
		slog.Info("attempt ended", "dir", dir, "state", event.End.State)
	}
	if event.End != nil || event.Empty {
		err = journal.Append(dir.Path(journal.Agent), event)
	}
	if err == nil && kept {
		if _, err = watch(ctx, dir, box, false); err != nil {
			return err
		}
	}
	if err == nil && lingers {
		if survivors = box.Destroy(); survivors == nil {
			err = journal.Append(dir.Path(journal.Agent), journal.Event{Empty: true})
		}
	}
	if survivors != nil {
		facts := *a.facts.Load()
		facts.Unready = "the last attempt's " + survivors.Error()
		a.setFacts(facts)
	}
	return cmp.Or(err, survivors)
}

func (a *agent) environment(ctx context.Context, box *sandbox.Sandbox) job.Environment {
	facts := a.facts.Load()
	return job.Environment{ImageDigest: box.Digest(ctx), GPU: facts.GPUName, Driver: facts.Driver, Agent: facts.Agent}
}

func (a *agent) launch(ctx context.Context, dir rundir.Dir) error {
	l := launch{At: time.Now(), Pilot: a.Pilot.id()}
	if _, end, err := gpu.KernelLog(ctx, math.Inf(1)); err == nil {
		l.KernelLog = &end
	}
	if err := journal.Append(dir.Path(journal.Agent), journal.Event{Stage: job.StageSandbox}); err != nil {
		return err
	}
	if err := rundir.WriteJSON(dir.Path(launchFile), l); err != nil {
		return err
	}
	p, err := rundir.ReadJSON[plan.Plan](dir.Path(rundir.PlanFile))
	if err != nil {
		return err
	}
	return a.Sandbox.Start(ctx, a.Executable, dir, p.Point.Image, a.Site)
}

// watch waits until the runner is gone or must be made to go. It returns what
// to report if the runner has left no word of its own. With untilKept, it also
// returns, with "", once the runner has ended and is holding the sandbox open.
func watch(ctx context.Context, dir rundir.Dir, box *sandbox.Sandbox, untilKept bool) (string, error) {
	p, planErr := rundir.ReadJSON[plan.Plan](dir.Path(rundir.PlanFile))
	l, launchErr := rundir.ReadJSON[launch](dir.Path(launchFile))
	if err := cmp.Or(planErr, launchErr); err != nil {
		return "the attempt's directory is damaged: " + err.Error(), nil
	}
	if box.Rebooted() {
		return "the node rebooted during the attempt", nil
	}
	var cancelled time.Time
	for pause(ctx, watchInterval) {
		if cancelled.IsZero() && dir.Has(rundir.CancelFile) {
			cancelled = time.Now()
		}
		switch started := dir.Started(); {
		case dir.Has(evictedFile):
			return "Slurm took the host back", nil
		case untilKept && dir.Has(rundir.KeptFile):
			return "", nil
		case started && !dir.Alive():
			return "the runner died", nil
		case !started && (time.Since(l.At) > box.StartLimit() || box.Empty() && !dir.Started()):
			return "the runner did not start", nil
		case !cancelled.IsZero() && time.Since(cancelled) > cancelGrace:
			return "the runner did not stop", nil
		case time.Since(l.At) > box.StartLimit()+p.Limit()+overtime:
			return "the runner overran every time limit of the plan", nil
		}
	}
	return "", ctx.Err()
}
