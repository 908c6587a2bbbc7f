package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/runner"
	"gpusweep/internal/agent/slurm"
	"gpusweep/internal/bus"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
)

const (
	// evictedFile says that Slurm is taking the host back.
	evictedFile = "evicted"
	// leaveWithin is inside the 30 s that Slurm gives by default between TERM and KILL.
	leaveWithin = 25 * time.Second
)

var errIdle = errors.New("there is no work")

// A Pilot is an agent's stay on a host that Slurm has lent it.
type Pilot struct {
	*slurm.Job
	// Overhead is the time that a job is allowed for all but its load.
	Overhead time.Duration
	IdleExit time.Duration
}

func (p *Pilot) id() string {
	if p == nil {
		return ""
	}
	return p.ID
}

func (p *Pilot) facts() *node.Pilot {
	if p == nil {
		return nil
	}
	return &node.Pilot{Job: p.ID, MinutesLeft: max(int((time.Until(p.Deadline) - p.Overhead).Minutes()), 0)}
}

// evicted returns the end of an attempt whose failure was Slurm's doing, or nil.
func (p *Pilot) evicted(ctx context.Context, dir rundir.Dir, f *job.Failure) *journal.End {
	l, _ := rundir.ReadJSON[launch](dir.Path(launchFile)) // absent if it never started
	earlier := l.Pilot != "" && l.Pilot != p.id()
	if !earlier && (p == nil || !dir.Has(evictedFile) && f.Message != runner.Signalled && !p.Ending(ctx)) {
		return nil
	}
	return &journal.End{State: job.AttemptCancelled, Reason: fmt.Sprintf("Slurm job %s was preempted, cancelled or out of time", cmp.Or(l.Pilot, p.id()))}
}

// leave gives back the attempt in hand, with its result if it has one, and then the node.
func (a *agent) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaveWithin)
	defer cancel()
	for _, id := range unfinished(a.WorkDir) {
		if dir := attemptDir(a.WorkDir, id); dir.Has(rundir.PlanFile) {
			_, _ = dir.Mark(evictedFile) // without it, the next pilot reports the same
			a.attend(ctx, id)
		}
	}
	last := a.report()
	last.Leaving = true
	if !persist(ctx, "leaving", func() error { _, err := bus.Heartbeats.Call(ctx, a.conn, last); return err }) {
		return errors.New("the pilot left without reaching an orchestrator")
	}
	slog.Info("the pilot has left", "unready", last.Facts.Unready)
	return nil
}
