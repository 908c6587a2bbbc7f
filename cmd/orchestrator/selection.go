package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/recipes"
	"gpusweep/internal/submission"
	"gpusweep/internal/yamlfile"
)

const modes = "[full-sweep|test-config]"

// requestFlags are the flags of InferenceX's generator, and those that say how to run its points.
type requestFlags struct {
	submission.Request
	changeFlags
	masters             []string
	runners, recipesDir string
	duration            cli.Duration
}

// optionalInt is a flag whose absence differs from any number.
type optionalInt struct{ target **int }

func (o optionalInt) Type() string   { return "int" }
func (o optionalInt) String() string { return "" }
func (o optionalInt) Set(text string) error {
	n, err := strconv.Atoi(text)
	*o.target = &n
	return err
}

func selectionFlags(cmd *cobra.Command) *requestFlags {
	cmd.ValidArgs = []string{"full-sweep", "test-config"}
	cmd.Args = cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs)
	r := new(requestFlags)
	f, s := cmd.Flags(), &r.Selection
	f.SortFlags = false
	f.StringArrayVar(&r.masters, "config-files", nil, "master files, merged in order")
	f.StringVar(&r.runners, "runner-config", "configs/runners.yaml", "the runners file")
	f.StringSliceVar(&s.ConfigKeys, "config-keys", nil, "config keys or globs (test-config)")
	f.StringSliceVar(&s.ModelPrefixes, "model-prefix", nil, "keep config keys that start with one of these")
	f.StringSliceVar(&s.Precisions, "precision", nil, "keep these precisions")
	f.StringSliceVar(&s.Frameworks, "framework", nil, "keep these frameworks")
	f.StringSliceVar(&s.RunnerTypes, "runner-type", nil, "keep these runner labels")
	f.StringVar(&s.NodeFilter, "runner-node-filter", "", "repeat each point for the label's nodes whose names hold this text")
	f.StringSliceVar(&s.Scenarios, "scenario-type", nil, "keep fixed-seq-len or agentic-coding")
	f.StringSliceVar(&s.SeqLens, "seq-lens", nil, "keep the fixed lengths 1k1k or 8k1k")
	f.BoolVar(&s.SingleNode, "single-node", false, "keep single-node configs")
	f.BoolVar(&s.MultiNode, "multi-node", false, "keep multi-node configs")
	f.IntSliceVar(&s.Concs, "conc", nil, "keep these concurrencies")
	f.Var(optionalInt{&s.MinConc}, "min-conc", "lowest concurrency")
	f.Var(optionalInt{&s.MaxConc}, "max-conc", "highest concurrency")
	f.Var(optionalInt{&s.StepSize}, "step-size", "multiplier within a range of concurrencies (default 2)")
	f.Var(optionalInt{&s.MaxTP}, "max-tp", "drop single-node fixed-length entries with a larger tp")
	f.Var(optionalInt{&s.MaxEP}, "max-ep", "lower their ep to this")
	f.BoolVar(&s.NoEvals, "no-evals", false, "mark no evals")
	f.BoolVar(&s.EvalsOnly, "evals-only", false, "keep only the points marked for evals")
	f.BoolVar(&s.AllEvals, "all-evals", false, "make every eligible point an eval")
	f.BoolVar(&s.Trim, "trim-conc", false, "keep only the lowest concurrency of each arm")
	r.addChangeFlags(f)
	return r
}

// withOptions adds the flags that bear on a plan.
func (r *requestFlags) withOptions(cmd *cobra.Command) *requestFlags {
	f := cmd.Flags()
	f.StringVar(&r.recipesDir, "recipes", "", "a directory of recipes and patches to add to the library")
	f.StringVar(&r.Recipe, "recipe", "", "use this recipe, whatever it matches; results are marked as experimental")
	f.StringVar(&r.Image, "image", "", "use this image; the same")
	f.Func("env", "set a variable for the server, as K=V; the same", assign(&r.Env))
	f.Func("flag", "set a server flag, as NAME=VALUE, NAME=true or NAME=false; the same", assign(&r.Flags))
	f.IntVar(&r.EvalLimit, "eval-limit", 0, "evaluate only this many problems")
	f.Var(&r.duration, "duration", "measure for this long, not an hour; results are marked as shortened")
	f.Var(optionalInt{&r.Warmup}, "warmup-requests-per-lane", "in place of 10; results are marked as shortened")
	f.StringVar((*string)(&r.Driver), "driver", "", "what replays agentic traces: native (the default), or aiperf for official results")
	f.BoolVar(&r.Fast, "fast", false, "replay for 20 minutes, after 1 warm-up request per lane; results are marked as shortened")
	f.BoolVar(&r.SkipUnsupported, "skip-unsupported", false, "leave out points that cannot be run yet")
	return r
}

func assign(settings *map[string]string) func(string) error {
	return func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("expected NAME=VALUE")
		}
		if *settings == nil {
			*settings = map[string]string{}
		}
		(*settings)[name] = value
		return nil
	}
}

// read loads the files that the flags name.
func (r *requestFlags) read(ctx context.Context, args []string) (*submission.Request, error) {
	switch byKey := len(r.Selection.ConfigKeys) > 0; {
	case len(r.masters) == 0:
		return nil, cli.Usagef("--config-files is required")
	case len(args) == 1 && byKey != (args[0] == "test-config"):
		return nil, cli.Usagef("test-config needs --config-keys, and full-sweep takes none")
	}
	if err := r.Selection.Validate(); err != nil {
		return nil, cli.Usagef("%w", err)
	}
	var masterErr, runnersErr error
	r.Masters, masterErr = readFiles(r.masters)
	if r.Runners, runnersErr = yamlfile.Read(r.runners); errors.Is(runnersErr, os.ErrNotExist) {
		runnersErr = fmt.Errorf("%w; name the runners file with --runner-config", runnersErr)
	}
	return &r.Request, errors.Join(masterErr, runnersErr, r.readOptions(), r.readChange(ctx))
}

func readFiles(paths []string) ([]yamlfile.File, error) {
	files, errs := make([]yamlfile.File, len(paths)), make([]error, len(paths))
	for i, path := range paths {
		files[i], errs[i] = yamlfile.Read(path)
	}
	return files, errors.Join(errs...)
}

func (r *requestFlags) readOptions() (err error) {
	if time.Duration(r.duration)%time.Second != 0 || r.Warmup != nil && *r.Warmup < 0 {
		return cli.Usagef("--duration must be whole seconds, and the warm-up may not be negative")
	}
	if r.Driver != "" && r.Driver != job.DriverNative && r.Driver != job.DriverAIPerf {
		return cli.Usagef("--driver is native or aiperf")
	}
	r.Duration = int(time.Duration(r.duration).Seconds())
	r.Recipes, err = readRecipes(r.recipesDir)
	return err
}

func readRecipes(dir string) ([]yamlfile.File, error) {
	if dir == "" {
		return nil, nil
	}
	files, err := recipes.ReadDir(os.DirFS(dir))
	if err != nil {
		return nil, fmt.Errorf("reading recipes from %s: %w", dir, err)
	}
	return files, nil
}

func printReport(cmd *cobra.Command, r submission.Report) {
	printWarnings(cmd, r.Warnings)
	for _, p := range r.Skipped {
		cmd.PrintErrln("skipped:", p)
	}
	for _, c := range r.Chosen {
		cmd.PrintErrf("%s: %s with recipe %s\n", c.Config, count(c.Points, "point"), c.Recipe)
	}
}

func printWarnings(cmd *cobra.Command, warnings []yamlfile.Problem) {
	for _, w := range warnings {
		cmd.PrintErrln("warning:", w)
	}
}
