package main

import (
	"cmp"
	"context"
	"encoding"
	"io"
	"os"
	"os/user"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"gpusweep/internal/api"
	"gpusweep/internal/cli"
)

const (
	pollInterval = 500 * time.Millisecond
	// restartWait is how long a watcher outwaits a restarting orchestrator.
	restartWait = 10 * time.Minute
)

// A session is one run of a command that talks to the orchestrator.
type session struct {
	*api.Client
	cmd    *cobra.Command
	out    io.Writer
	asJSON bool
	// interval, if set, replaces pollInterval.
	interval time.Duration
}

// remote makes cmd a client command.
func remote(cmd *cobra.Command, run func(ctx context.Context, s session, args []string) error) *cobra.Command {
	readServer := cli.ServerFlags(cmd.Flags())
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.ValidArgsFunction = completer(readServer)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := connect(readServer)
		if err != nil {
			return err
		}
		return run(cmd.Context(), session{Client: c, cmd: cmd, out: cmd.OutOrStdout(), asJSON: *asJSON}, args)
	}
	return cmd
}

func connect(readServer func() (cli.Server, error)) (*api.Client, error) {
	server, err := readServer()
	if err != nil {
		return nil, err
	}
	return api.NewClient(api.ClientConfig(server))
}

// show returns a function that prints a reply, as JSON or for people.
func show[T any](s session, table func(io.Writer, T) error) func(T, error) error {
	return func(v T, err error) error {
		switch {
		case err != nil:
			return err
		case s.asJSON:
			return cli.JSON(s.out, v)
		}
		return table(s.out, v)
	}
}

// poll repeats a step until it is done or refused. Once a step has worked,
// other errors are taken for a restart, and outwaited.
func (s session) poll(ctx context.Context, step func() (done bool, err error)) error {
	var worked time.Time
	warned := false
	tick := time.Tick(cmp.Or(s.interval, pollInterval))
	for {
		done, err := step()
		switch {
		case err == nil && done:
			return nil
		case api.Refused(err), err != nil && time.Since(worked) > restartWait:
			return err
		case err == nil:
			worked = time.Now()
			warned = false
		case !warned && ctx.Err() == nil:
			warned = true
			s.cmd.PrintErrf("%v; retrying\n", err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick:
		}
	}
}

func parseID(id encoding.TextUnmarshaler, text string) error {
	if err := id.UnmarshalText([]byte(text)); err != nil {
		return cli.Usagef("%w", err)
	}
	return nil
}

func count(n int, noun string) string { return english.Plural(n, noun, "") }

func program() string { return os.Args[0] }

func username() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return os.Getenv("USER")
}
