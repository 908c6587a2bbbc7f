package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/failure"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/service"
	"gpusweep/internal/submission"
	"gpusweep/internal/yamlfile"
)

func expandCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "expand " + modes,
		Short:   "Print the rows of master files, as InferenceX's generator does",
		Example: "  orchestrator expand test-config --config-files nvidia-master.yaml amd-master.yaml --config-keys 'kimik3*' --no-evals",
	}
	flags := selectionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req, err := flags.read(args)
		if err != nil {
			return err
		}
		rows, warnings, err := req.Expand()
		if printWarnings(cmd, warnings); err != nil {
			return err
		}
		return json.NewEncoder(cmd.OutOrStdout()).Encode(rows)
	}
	return cmd
}

func lintCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "lint " + modes,
		Short:   "Run the checks of a submission, without submitting",
		Example: "  orchestrator lint --config-files configs/sweeps/kimik2.6-b300.yaml",
	}
	flags := selectionFlags(cmd).withOptions(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req, err := flags.read(args)
		if err != nil {
			return err
		}
		library, err := service.Library("")
		if err != nil {
			return err
		}
		prepared, err := submission.Prepare(*req, library)
		if err == nil {
			printReport(cmd, prepared.Report)
		}
		return err
	}
	return cmd
}

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "plan " + modes,
		Short:   "Print the commands that points would run",
		Example: "  orchestrator plan --config-files configs/sweeps/kimik3-mi355x.yaml --config-keys '*lmcache' --conc 8\n  orchestrator plan --point point.json --json",
	}
	flags := selectionFlags(cmd).withOptions(cmd)
	pointFile := cmd.Flags().String("point", "", "a JSON file with one point, and optionally host facts, in place of a selection")
	asJSON := cmd.Flags().Bool("json", false, "print JSON: one plan for --point, or else a list")
	cmd.MarkFlagsMutuallyExclusive("point", "config-files")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		plans, err := flags.plans(args, *pointFile)
		switch {
		case err != nil:
			return err
		case *asJSON && *pointFile != "":
			return cli.JSON(cmd.OutOrStdout(), plans[0])
		case *asJSON:
			return cli.JSON(cmd.OutOrStdout(), plans)
		}
		for _, p := range plans {
			fmt.Fprintf(cmd.OutOrStdout(), "# %s\n%s\n", cli.Plain(fmt.Sprintf("%s, %s, conc %d: recipe %s", p.Point.Model, p.Point.Shape(), p.Point.Conc, p.Recipe)), p.Script())
		}
		return nil
	}
	return cmd
}

func (r *requestFlags) plans(args []string, pointFile string) ([]*plan.Plan, error) {
	points, host, err := r.points(args, pointFile)
	if err != nil {
		return nil, err
	}
	builtIn, err := service.Library("")
	if err != nil {
		return nil, err
	}
	library, err := recipes.Load(slices.Concat(builtIn, r.Recipes))
	if err != nil {
		return nil, err
	}
	plans := []*plan.Plan{}
	for _, p := range points {
		_, rendered, err := r.Render(library, p, host)
		if err != nil {
			return nil, err
		}
		if lack := host.Lacks(rendered.Needs); pointFile != "" && lack != "" {
			return nil, fmt.Errorf("%s: the host is too small: the point %s", pointFile, lack)
		}
		plans = append(plans, &rendered.Plan)
	}
	return plans, nil
}

func (r *requestFlags) points(args []string, pointFile string) (points []job.Point, host node.Facts, _ error) {
	if pointFile != "" {
		data, err := os.ReadFile(pointFile)
		if err != nil {
			return nil, host, err
		}
		point, host, err := recipes.ParseInputs(data)
		if err != nil {
			return nil, host, fmt.Errorf("%s: %w", pointFile, err)
		}
		return []job.Point{point}, host, r.readOptions()
	}
	req, err := r.read(args)
	if err != nil {
		return nil, host, err
	}
	rows, _, err := req.Expand()
	for _, row := range rows {
		if !row.Multinode() {
			points = append(points, row.Point)
		} else if !r.SkipUnsupported {
			return nil, host, row.Pos.Errorf("%s: multi-node points have no plan yet; narrow the selection, or pass --skip-unsupported", row.Config)
		}
	}
	return points, host, err
}

func classifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "classify FILE|-",
		Short:   "Say what kind of failure a log shows",
		Example: "  cat server.log kernel.log | orchestrator classify -",
		Args:    cobra.ExactArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	paths := cmd.Flags().StringArray("signatures", nil, "files of signatures to add to the built-in ones")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		extra := make([]yamlfile.File, len(*paths))
		for i, path := range *paths {
			if extra[i], err = yamlfile.Read(path); err != nil {
				return err
			}
		}
		catalog, err := failure.Load(extra...)
		if err != nil {
			return err
		}
		log := os.Stdin
		if args[0] != "-" {
			if log, err = os.Open(args[0]); err != nil {
				return err
			}
			defer log.Close()
		}
		c := catalog.Classifier()
		if err := c.Read(args[0], log); err != nil {
			return err
		}
		f := c.Finding()
		if *asJSON {
			return cli.JSON(cmd.OutOrStdout(), f)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s (blame: %s, first response: %s)\n", f.Class, f.Blame, f.Action)
		if f.Line > 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "%s:%d: %s\n", f.Log, f.Line, f.Evidence)
		}
		return nil
	}
	return cmd
}
