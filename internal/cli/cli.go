// Package cli holds what the three commands have in common: exit codes,
// settings from variables and files, signals, and tables.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Version is set at build time.
var Version = "devel"

// The exit statuses.
const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

type usageError struct{ error }

// Usagef returns an error that exits with status 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs a command tree and returns the exit status: 0 on success, 1 on
// failure and 2 on bad usage. SIGINT, SIGTERM and SIGHUP cancel the context.
func Main(root *cobra.Command, args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	root.Version = Version
	root.SilenceErrors = true
	root.SilenceUsage = true
	// Any error before a command starts to run is one of usage.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(Resolve(cmd), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	root.SetArgs(spreadLists(root, args))

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitSuccess
	}
	root.PrintErrln(err)
	if _, isUsage := errors.AsType[usageError](err); started && !isUsage {
		return exitFailure
	}
	root.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}

// spreadLists rewrites "--flag a b" as "--flag a --flag b" for flags that take
// lists, which is how InferenceX's users type them.
func spreadLists(root *cobra.Command, args []string) (spread []string) {
	cmd, _, _ := root.Find(args) // on an error, cobra reports it again
	listFlag := ""               // the last flag, if it takes a list
	for i, arg := range args {
		switch {
		case arg == "--":
			return append(spread, args[i:]...)
		case takesList(cmd.Flags(), arg):
			listFlag = arg
		case strings.HasPrefix(arg, "-"):
			listFlag = ""
		case listFlag != "" && args[i-1] != listFlag:
			spread = append(spread, listFlag)
		}
		spread = append(spread, arg)
	}
	return spread
}

func takesList(flags *pflag.FlagSet, arg string) bool {
	name, isFlag := strings.CutPrefix(arg, "--")
	f := flags.Lookup(name)
	if !isFlag || f == nil {
		return false
	}
	_, isList := f.Value.(pflag.SliceValue)
	return isList
}

// Require marks flags as required.
func Require(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		if err := cmd.MarkFlagRequired(name); err != nil {
			panic(err) // the flag is not defined
		}
	}
}
