package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"sync"

	"github.com/google/uuid"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/bus"
	"gpusweep/internal/job"
)

// attend takes an attempt from wherever its directory shows it to be, through
// to the orchestrator having everything.
func (a *agent) attend(ctx context.Context, id job.AttemptID) {
	dir := attemptDir(a.WorkDir, id)
	if uuid.Validate(string(id)) != nil {
		return
	}
	a.hold(id)
	defer a.hold("")
	if dir.Has(shippedFile) {
		a.repeat(ctx, id, dir)
		return
	}
	if !dir.Has(rundir.PlanFile) && !a.claim(ctx, id, dir) {
		return
	}
	// After a restart, the heartbeat has no facts yet. A busy node needs no checks.
	if a.facts.Load().Unready == starting {
		a.setFacts(a.survey(ctx).facts(ctx))
	}
	slog.Info("attending", "attempt", id, "dir", dir)

	s := a.newShipper(id, dir)
	live, stop := context.WithCancel(ctx)
	var shipping sync.WaitGroup
	shipping.Go(func() { s.follow(live) })
	ended := persist(ctx, "supervising", func() error { return a.supervise(ctx, dir) })
	stop()
	shipping.Wait()
	if ended && persist(ctx, "shipping", func() error { return s.ship(ctx) }) {
		_, _ = dir.Mark(shippedFile) // without it, a later agent only ships again
		a.metrics.count(dir)
		prune(a.WorkDir, a.AttemptsSize)
	}
}

// repeat deals with an attempt that is offered again after it was shipped.
// Usually the offer is stale, and the claim is refused. But the database may
// have been restored from a backup, or the journal's last line damaged.
func (a *agent) repeat(ctx context.Context, id job.AttemptID, dir rundir.Dir) {
	token, _ := rundir.ReadJSON[string](dir.Path(tokenFile)) // without it, the attempt is given up as lost
	grant, err := bus.Claims.Call(ctx, a.conn, bus.Claim{Attempt: id, Token: token})
	if err == nil && grant.Plan != nil && a.newShipper(id, dir).ship(ctx) == nil {
		// If it is still open, another token frees the node. An error here brings another offer.
		_, _ = bus.Claims.Call(ctx, a.conn, bus.Claim{Attempt: id, Token: rand.Text()})
	}
}

// claim asks for the plan and stores it, and reports whether to go ahead.
func (a *agent) claim(ctx context.Context, id job.AttemptID, dir rundir.Dir) (granted bool) {
	unready := a.preflight(ctx)
	if draining(a.WorkDir) {
		unready = drainingNote
	}
	persist(ctx, "claiming", func() error {
		claim := bus.Claim{Attempt: id, Unready: unready}
		err := os.MkdirAll(dir.Path(rundir.OutputDir), 0o755)
		if err == nil {
			claim.Token, err = persistentToken(dir.Path(tokenFile))
		}
		if err != nil {
			claim.Unready = "cannot write to the work directory: " + err.Error()
		}
		grant, err := bus.Claims.Call(ctx, a.conn, claim)
		if err != nil {
			return err
		}
		if grant.Plan == nil {
			slog.Info("not running", "attempt", id, "reason", grant.Refusal)
			_ = os.RemoveAll(string(dir)) // it holds nothing but the token
			return nil
		}
		err = errors.Join(rundir.WriteJSON(dir.Path(rundir.SiteFile), a.Site), rundir.WriteJSON(dir.Path(signaturesFile), grant.Signatures))
		if err == nil {
			err = rundir.WriteJSON(dir.Path(rundir.PlanFile), grant.Plan)
		}
		if granted = err == nil; !granted {
			unready = "cannot write to the work directory: " + err.Error()
		}
		return err
	})
	return granted
}
