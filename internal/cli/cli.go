// Package cli holds what the three commands have in common: exit codes,
// settings from the environment, signals, and tables.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Version is set at build time.
var Version = "devel"

type usageError struct{ error }

// Usagef returns an error that exits with status 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs a command tree and returns the exit status: 0 on success, 1 on
// failure and 2 on bad usage. SIGINT, SIGTERM and SIGHUP cancel the context.
func Main(root *cobra.Command, args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	running := false
	root.Version, root.SilenceErrors, root.SilenceUsage = Version, true, true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(Resolve(cmd), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		running = err == nil
		return err
	}
	root.SetArgs(spreadLists(root, args))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	if _, usage := errors.AsType[usageError](err); running && !usage {
		return 1
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return 2
}

// spreadLists rewrites "--flag a b" as "--flag a --flag b" for flags that take
// lists, which is how InferenceX's users type them.
func spreadLists(root *cobra.Command, args []string) (spread []string) {
	cmd, _, _ := root.Find(args) // on an error, cobra reports it again
	list := ""
	for i, arg := range args {
		switch {
		case arg == "--":
			return append(spread, args[i:]...)
		case strings.HasPrefix(arg, "-"):
			list = ""
			if f := cmd.Flags().Lookup(strings.TrimPrefix(arg, "--")); f != nil {
				if _, ok := f.Value.(pflag.SliceValue); ok {
					list = arg
				}
			}
		case list != "" && args[i-1] != list:
			spread = append(spread, list)
		}
		spread = append(spread, arg)
	}
	return spread
}

// Require marks flags as required.
func Require(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		if err := cmd.MarkFlagRequired(name); err != nil {
			panic(err) // the flag is not defined
		}
	}
}

// Home returns a directory under the user's ~/.gpusweep or, for root, under
// /var/lib/gpusweep, which the unprivileged Postgres can reach.
func Home(name string) string {
	home, err := os.UserHomeDir()
	if err != nil || os.Geteuid() == 0 {
		return filepath.Join("/var/lib/gpusweep", name)
	}
	return filepath.Join(home, ".gpusweep", name)
}
