package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
)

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
	return cmp.Or(conclude(s, sweep), err)
}

// conclude says how a sweep ended: as an error, unless it succeeded.
func conclude(s session, sweep *job.Sweep) error {
	outcome := fmt.Errorf("%s %s: %s", sweep.ID, sweep.State, tally(sweep.Jobs))
	if sweep.State != job.Succeeded {
		return outcome
	}
	s.cmd.PrintErrln(outcome)
	return nil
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
		name := fmt.Sprintf("%s (%s, %s)", j.ID, analysis.ArmName(j.Point, j.Variant), j.Point.Level())
		if jobs[0].Config != jobs[len(jobs)-1].Config {
			name = strings.Replace(name, "(", "("+j.Config+" ", 1)
		}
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
