package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
)

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs JOB|ATTEMPT", Short: "Print the server's log, or another file of an attempt",
		Args:    cobra.ExactArgs(1),
		Long:    "Print the server's log from a job's latest attempt or, if no server was started, the runner's.",
		Example: "  orchestrator logs j345 -f\n  orchestrator logs j345 --attempt 1 --file lmcache.log",
	}
	var t tail
	cmd.Flags().BoolVarP(&t.follow, "follow", "f", false, "keep printing, through any retries, until the job ends")
	cmd.Flags().StringVar(&t.file, "file", "",
		"print this file in place of the server's log: runner.log, a sidecar's log, kernel.log, result.json or "+
			"requests.jsonl")
	cmd.Flags().IntVar(&t.number, "attempt", 0,
		"read the attempt with this number, counting from 1 (default the job's latest)")
	remote(cmd, func(ctx context.Context, s session, args []string) error {
		t.session = s
		if uuid.Validate(args[0]) == nil {
			t.attempt = job.AttemptID(args[0])
		} else if err := parseID(&t.job, args[0]); err != nil {
			return err
		}
		err := s.poll(ctx, func() (bool, error) { return t.step(ctx) })
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
	_ = cmd.Flags().MarkHidden("json") // the flag exists, and a log is text
	return cmd
}

// A tail is how far a log has been printed.
type tail struct {
	session
	follow bool
	file   string
	number int
	job    job.ID

	attempt job.AttemptID // being printed, if any
	offset  int64
	printed []job.AttemptID
}

func refusef(format string, args ...any) error {
	return &api.Refusal{Detail: cli.Plain(fmt.Sprintf(format, args...))}
}

func (t *tail) step(ctx context.Context) (done bool, err error) {
	if t.attempt == "" {
		if done, err = t.choose(ctx); t.attempt == "" {
			return done, err
		}
	}
	a, err := t.Attempt(ctx, t.attempt)
	if err != nil {
		return false, err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(a.Files, func(f job.StoredFile) bool { return f.Name == name })
	}
	name, last := cmp.Or(t.file, journal.ServerLog), !t.follow || !a.Open
	// A launch of several workers has a log for each of its processes, and none for a server.
	if t.file == "" && (a.Member != nil || a.Plan != nil && a.Plan.Point.Multinode() && !has(name)) {
		name = journal.RunnerLog
		if a.Failure != nil && t.offset == 0 {
			name = cmp.Or(a.Failure.Log, name)
		}
	}
	if t.file == "" && last && !has(name) {
		name = journal.RunnerLog
	}
	if own := (job.Load{Job: cmp.Or(t.job, a.Job)}).File(name); has(own) { // on a shared server
		name = own
	}
	if has(name) {
		t.offset, err = t.CopyFile(ctx, t.out, t.attempt, name, t.offset)
	} else if !t.follow {
		return false, refusef("attempt %s has no %s; its files are %v", a.ID, name, a.Files)
	}
	if err != nil || !last || !t.follow || t.job == 0 || t.number != 0 {
		return last, err
	}
	t.printed = append(t.printed, t.attempt)
	t.attempt = ""
	t.offset = 0
	return false, nil
}

// choose picks the attempt to print next, or reports that there will be none.
func (t *tail) choose(ctx context.Context) (done bool, _ error) {
	j, err := t.Job(ctx, t.job)
	if err != nil {
		return false, err
	}
	i := len(j.Attempts) - 1
	if t.number != 0 {
		i = t.number - 1
	}
	switch {
	case i >= 0 && i < len(j.Attempts) && !slices.Contains(t.printed, j.Attempts[i].ID):
		t.attempt = j.Attempts[i].ID
		if t.follow {
			t.cmd.PrintErrf("==> attempt %d on %s\n", i+1, j.Attempts[i].Node)
		}
	case t.printed == nil && (!t.follow || j.State.Ended()):
		return true, refusef("%s is %s and has had %s: %s", j.ID, j.State, count(len(j.Attempts), "attempt"), j.Reason)
	}
	return j.State.Ended(), nil
}
