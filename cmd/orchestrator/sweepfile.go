package main

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpusweep/internal/cli"
	"gpusweep/internal/request"
	"gpusweep/internal/sweepfile"
	"gpusweep/internal/yamlfile"
)

// waysIn is the usage of a command that takes a sweep in any form.
const waysIn = "[flags] [-- COMMAND...]"

// ownFlags describe a sweep in gpusweep's own terms: a sweep file, or one server and one load.
type ownFlags struct {
	path   string
	server sweepfile.ServerFlags
	load   sweepfile.LoadFlags
	// onHost says that the jobs will run on this machine.
	onHost bool
	// file is what has been read, if the sweep has this form.
	file *sweepfile.File
}

func (r *requestFlags) addOwnFlags(cmd *cobra.Command) {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, r.server.Command = args[:dash], args[dash:]
		}
		if err := cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs)(cmd, args); err != nil {
			return cli.Usagef("%w; put a server's command after --, and a sweep file after -f", err)
		}
		return nil
	}
	f := cmd.Flags()
	cli.Group(f, "The server", func() {
		f.StringVarP(&r.path, "file", "f", "", "read the servers and the loads from this sweep `FILE`")
		f.StringVar(&r.server.URL, "url", "", "measure the server that is running at this address, in place of a command")
		f.StringVar(&r.server.Model, "model", "", "the name that the server answers to, unless its command gives it")
		f.StringVar(&r.server.APIKeyEnv, "api-key-env", "", "send the bearer token that is in the variable of this `NAME`")
		f.Var(optionalInt{&r.server.GPUs}, "gpus", "how many GPUs the server uses, unless its command gives that")
	})
	cli.Group(f, loadGroup, func() {
		f.IntSliceVar(&r.load.ISL, "isl", nil, "send made-up prompts of this many tokens (default 1024)")
		f.IntSliceVar(&r.load.OSL, "osl", nil, "ask for replies of this many tokens (default 256)")
		f.StringVar(&r.load.Workload, "workload", "", "send your own traffic: a `FILE`, or a Hugging Face dataset")
		f.Float64SliceVar(&r.load.Rate, "rate", nil, "send so many `REQUESTS` a second, however many are in flight")
		f.StringVar(&r.load.Arrival, "arrival", "", "spread a rate's requests: poisson (the default), constant or bursty")
		f.Float64SliceVar(&r.load.Speed, "speed", nil, "send a workload at its recorded times, so many `TIMES` as fast")
		f.Lookup("rate").DefValue, f.Lookup("speed").DefValue = "", "" // or the help would show an empty list
		f.Var(optionalInt{&r.load.Requests}, "requests", "end each load after this many requests")
		f.StringVar(&r.Goodput, "goodput", "", "count the requests within these `LIMITS`, such as 'ttft < 2s, tpot < 50ms'")
	})
	cli.Group(f, fleetGroup, func() {
		f.StringVar(&r.Pool, "pool", "", "run a command or a sweep file on the nodes with this label (default the only pool)")
	})
}

// isOwn reports whether the sweep is a sweep file, a command or an endpoint.
func (r *requestFlags) isOwn() bool {
	return r.path != "" || r.server.URL != "" || r.server.Command != nil
}

// checkNotOwn refuses the flags of a server or a load, in a sweep that has none.
func (r *requestFlags) checkNotOwn() error {
	if !reflect.ValueOf(r.server).IsZero() || !reflect.ValueOf(r.load).IsZero() {
		return cli.Usagef("the flags of a server and of a load need a command after --, or --url; " +
			"a sweep file or a config has its own")
	}
	return nil
}

// readOwn reads the sweep file or makes one of the flags, and finds the files that it names.
func (r *requestFlags) readOwn() error {
	if len(r.masters) > 0 || r.inferencexDir+r.recipesDir+r.rowsFile+r.boundDir != "" ||
		r.srtSlurmDirs != nil || r.asksForChanges() {
		return cli.Usagef("a sweep file, a command and --url each take the place of InferenceX's files and of recipes")
	}
	source, dir, err := r.sweepFile()
	if err != nil {
		return err
	}
	if err := r.readOptions(); err != nil {
		return err
	}
	r.SweepFile = &request.SweepFile{File: source}
	if r.file, err = sweepfile.Parse(source); err != nil {
		return r.blame(err)
	}
	if err := r.takeFileOptions(); err != nil {
		return err
	}
	snapshot, warnings, err := r.file.Attach(sweepfile.Source{Dir: dir, OnHost: r.onHost}, r.SweepFile)
	printWarnings(r.cmd, warnings)
	if err != nil {
		return err
	}
	if r.snapshot = snapshot; snapshot != nil {
		r.Checkout, r.Tree = snapshot.Tree, snapshot.Hash()
	}
	if r.onHost {
		r.SweepFile.Dir = dir
	}

	sweep, err := sweepfile.Open(new(r.Request))
	if err != nil {
		return r.blame(err)
	}
	for _, chosen := range sweep.Defaults {
		r.cmd.PrintErrln(cli.Plain(chosen))
	}
	return nil
}

// blame makes a mistake in the flags one of usage.
func (r *requestFlags) blame(err error) error {
	if r.path == "" {
		return cli.Usagef("%w", err)
	}
	return err
}

// sweepFile returns the file, and the directory that its names are relative to.
func (r *requestFlags) sweepFile() (source yamlfile.File, dir string, err error) {
	if r.path == "" {
		if (len(r.server.Command) == 0) == (r.server.URL == "") {
			return source, "", cli.Usagef("give either a server's command after --, or the --url at which it is running")
		}
		r.load.Conc, r.Selection.Concs = r.Selection.Concs, nil
		if source, err = sweepfile.OfFlags(r.server, r.load); err != nil {
			return source, "", cli.Usagef("%w", err)
		}
		dir, err = os.Getwd()
		return source, dir, err
	}
	name, selector := sweepfile.CutSelector(r.path)
	source, readErr := yamlfile.Read(name)
	dir, err = filepath.Abs(filepath.Dir(name))
	switch {
	case readErr == nil && err == nil && sweepfile.IsRecipe(source):
		if !reflect.DeepEqual(r.server, sweepfile.ServerFlags{Model: r.server.Model}) {
			return source, "", cli.Usagef("a recipe has its own server; of a server's flags it takes only --model")
		}
		r.load.Conc, r.Selection.Concs = r.Selection.Concs, nil
		source, err = sweepfile.OfRecipe(source, selector, r.server.Model, r.load)
	case r.checkNotOwn() != nil || r.Selection.Concs != nil:
		return source, "", cli.Usagef("a sweep file has its own servers and loads; edit it, or use --vary, as in --vary conc=4,8")
	case readErr == nil && selector != "":
		return source, "", cli.Usagef("%s is not a recipe of srt-slurm, so it has no variant %s", name, selector)
	}
	return source, dir, errors.Join(readErr, err)
}

// takeFileOptions adds the file's options to those of the flags, which win. No flag can turn a key off.
func (r *requestFlags) takeFileOptions() (err error) {
	typed := map[string]string{}
	r.cmd.Flags().Visit(func(f *pflag.Flag) { typed[f.Name] = f.Value.String() })
	r.file.Supply(&r.Request)
	r.cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Value.String() != typed[f.Name] {
			err = cli.Usagef("--%s=%s cannot undo the sweep file's own %[1]s; take that out of the file", f.Name, typed[f.Name])
		}
	})
	return err
}

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of a sweep file, for editors",
		Example: "  orchestrator schema > sweep-file.schema.json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cli.JSON(cmd.OutOrStdout(), sweepfile.JSONSchema()) },
	}
}
