package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

func submitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit " + modes,
		Short: "Queue the selected points, and print the sweep's id",
		Example: "  orchestrator submit --config-files configs/sweeps/kimik2.6-b300.yaml --max-conc 32 --watch\n" +
			"  orchestrator submit --config-files configs/sweeps/kimik2.6-b300.yaml --schedule nightly --cron '0 2 * * *'\n" +
			"  orchestrator submit --inferencex-dir . --changelog perf-changelog.yaml --base origin/main",
	}
	flags, f := selectionFlags(cmd).withOptions(cmd), cmd.Flags()
	f.StringSliceVar(&flags.Nodes.Only, "only-nodes", nil, "run on these nodes and no others")
	f.StringSliceVar(&flags.Nodes.Except, "exclude-nodes", nil, "never run on these nodes")
	f.Float64Var(&flags.Priority, "priority", 0, "higher runs first")
	f.StringVar(&flags.Description, "description", "", "what the sweep is for")
	f.StringVar(&flags.Key, "idempotency-key", "", "submitting again with this key returns the first sweep")
	f.StringVar(&flags.Commit, "commit", "", "the commit that the configs are from (default that of their checkout)")
	f.BoolVar(&flags.Canary, "canary", false, "run one quick job first, and the rest only if it succeeds")
	f.BoolVar(&flags.ShareServer, "share-server", false, "run the points whose servers are the same one after another, on one launch")
	f.BoolVar(&flags.FailFast, "fail-fast", false, "when a job fails, cancel the others of its scenario, lengths and kind")
	f.BoolVar(&flags.Reuse, "reuse", false, "take earlier valid results of identical points, in place of running them")
	question := addQuestionFlags(cmd, &flags.Options)
	var keep cli.Duration
	f.Var(&keep, "keep", "hold each sandbox for this long after its job ends, for agent shell")
	dryRun := f.Bool("dry-run", false, "show the points, what would be reused and the cost, and queue nothing")
	follow := f.Bool("watch", false, "show progress, and exit with the sweep's outcome")
	schedule := addScheduleFlags(cmd)
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		if err := question.apply(&flags.Options); err != nil {
			return err
		}
		draft, err := flags.read(ctx, args)
		if err != nil {
			return err
		}
		draft.Submitter = username()
		draft.Key = cmp.Or(draft.Key, rand.Text())
		draft.Keep = int(math.Ceil(time.Duration(keep).Seconds()))
		draft.Commit = cmp.Or(draft.Commit, commitOf(ctx, cmp.Or(flags.inferencexDir, filepath.Dir(flags.masters[0]))))
		req, err := flags.uploadCheckout(ctx, s, draft)
		if err != nil {
			return err
		}
		if *dryRun {
			return preview(ctx, s, req)
		}
		if schedule.given() {
			return schedule.set(ctx, s, req)
		}
		receipt, err := send(ctx, s, req)
		if err != nil {
			return err
		}
		printReport(cmd, receipt.Report)
		if !receipt.Created {
			cmd.PrintErrln("This request was submitted before; nothing new is queued.")
		}
		if !*follow {
			return show(s, func(w io.Writer, r *api.Receipt) error { _, err := fmt.Fprintln(w, r.ID); return err })(receipt, nil)
		}
		if !s.asJSON {
			fmt.Fprintln(s.out, receipt.ID)
		}
		return watch(ctx, s, receipt.ID)
	})
}

// send repeats a submission that got no answer, which its key makes safe. The
// reply may have been lost, or the orchestrator started only a moment ago.
func send(ctx context.Context, s session, req *request.Request) (*api.Receipt, error) {
	for wait := 250 * time.Millisecond; ; wait *= 2 {
		receipt, err := s.Submit(ctx, req)
		if err == nil || api.Refused(err) || wait > time.Second {
			return receipt, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(wait):
		}
	}
}

func preview(ctx context.Context, s session, req *request.Request) error {
	return show(s, func(w io.Writer, p *api.Preview) error {
		printReport(s.cmd, p.Report)
		table := cli.NewTable(w, "CONFIG", "ARM", "CONC", "RUNNER", "PRIORITY", "WOULD", "TIME")
		fromPast := 0
		for _, point := range p.Points {
			if point.Estimate.PastRuns > 0 {
				fromPast++
			}
			arm := strings.TrimSpace(point.Point.Shape() + " " + point.Variant.String())
			takes := time.Duration(point.Estimate.StartSeconds+point.Estimate.RunSeconds) * time.Second
			table.Row(point.Config, arm, point.Point.Conc, point.Point.Runner, point.Priority, plannedAction(point, req), takes)
		}
		err := table.Flush()
		if p.JobLimit > 0 {
			fmt.Fprintf(w, "The search runs at most %s, and the estimate is for that many.\n", count(p.JobLimit, "job"))
		}
		fmt.Fprintf(w, "About %.1f GPU-hours; %d of the %d times are from past attempts, and any others from a rule of thumb.\n",
			p.GPUHours, fromPast, len(p.Points))
		fmt.Fprintf(w, "%s, about %.1f node-hours. Nothing was queued.\n", count(len(p.Points), "point"), p.NodeHours)
		return err
	})(s.Preview(ctx, req))
}

func plannedAction(point api.PlannedPoint, req *request.Request) string {
	switch {
	case point.Reuses != nil:
		return "reuse " + point.Reuses.String()
	case point.Canary:
		return "run first, as the canary"
	case point.Deferred:
		return "run unless dominated"
	case req.Search.AddsJobs():
		return "start the search"
	case point.Repeat > 0:
		return fmt.Sprint("run as repeat ", point.Repeat)
	}
	return "run"
}

// follow reports each change to a sweep's jobs, until the sweep ends.
func follow(ctx context.Context, s session, id job.SweepID) (*job.Sweep, error) {
	w := watcher{session: s, said: map[string]bool{}}
	var sweep *job.Sweep
	err := s.poll(ctx, func() (_ bool, err error) {
		if sweep, err = s.Sweep(ctx, id); err != nil {
			return false, err
		}
		jobs, err := s.Jobs(ctx, api.JobQuery{Sweep: id})
		w.report(jobs)
		return sweep.State.Ended(), err
	})
	return sweep, err
}

// watch follows a sweep, prints what it found, and returns an error unless it succeeded.
func watch(ctx context.Context, s session, id job.SweepID) error {
	sweep, err := follow(ctx, s, id)
	if ctx.Err() != nil {
		return fmt.Errorf("stopped watching; %s carries on, and `%s cancel %[1]s` cancels it", id, program())
	} else if err != nil {
		return err
	}
	if s.asJSON {
		err = cli.JSON(s.out, sweep)
	} else if sweep.Jobs.Succeeded > 0 {
		err = show(s, printResults)(s.Results(ctx, api.ResultQuery{Sweep: id}))
	}
	if !s.asJSON {
		err = errors.Join(err, printAnswers(ctx, s, sweep))
	}
	outcome := fmt.Errorf("%s %s: %s", id, sweep.State, tally(sweep.Jobs))
	if sweep.State != job.Succeeded {
		return outcome
	}
	s.cmd.PrintErrln(outcome)
	return err
}

type watcher struct {
	session
	said map[string]bool
}

func (w watcher) report(jobs []job.Job) {
	ended := len(slices.DeleteFunc(slices.Clone(jobs), func(j job.Job) bool { return !j.State.Ended() }))
	once := func(key, format string, args ...any) {
		if !w.said[key] {
			w.said[key] = true
			w.cmd.PrintErrf("%s [%d/%d] %s\n", time.Now().Format(time.TimeOnly), ended, len(jobs), cli.Plain(fmt.Sprintf(format, args...)))
		}
	}
	for _, j := range jobs {
		name := fmt.Sprintf("%s (%s, conc %d)", j.ID, analysis.ArmName(j.Point, j.Variant), j.Point.Conc)
		if j.Why != "" {
			once(name+j.Why, "%s is chosen: %s", name, j.Why)
		}
		for _, a := range j.Attempts {
			key := fmt.Sprint(j.ID, a.ID, a.State) // the jobs of a shared server have one attempt
			switch {
			case a.Failure != nil:
				once(key, "%s failed on %s: %s", name, a.Node, a.Failure.Brief())
			case a.State != job.AttemptAssigned:
				once(key, "%s %s on %s", name, a.State, a.Node)
			}
		}
		switch {
		case j.State == job.Queued:
			once(j.Reason, "%s", j.Reason)
		case j.Reason != "":
			once(name+j.Reason, "%s %s: %s", name, j.State, j.Reason)
		}
	}
}
