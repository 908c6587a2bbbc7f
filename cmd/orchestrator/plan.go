package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/server"
	"gpusweep/internal/yamlfile"
)

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "plan " + modes,
		Short:   "Print the commands that points would run",
		Example: "  orchestrator plan --config-files configs/sweeps/kimik3-mi355x.yaml --config-keys '*lmcache' --conc 8\n  orchestrator plan --point point.json --json",
	}
	flags := selectionFlags(cmd).withOptions(cmd)
	pointFile := cmd.Flags().String("point", "", "a JSON file with one point, and optionally host facts, in place of a selection")
	asJSON := cmd.Flags().Bool("json", false, "print JSON: one plan for --point, or else a list")
	diff := cmd.Flags().Bool("diff", false, "compare the selection's two points, flag by flag")
	against := cmd.Flags().String("against", "", `compare each plan with that from the recipes in this directory, or from "built-in"`)
	cmd.MarkFlagsMutuallyExclusive("diff", "against")
	cmd.MarkFlagsMutuallyExclusive("point", "config-files")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		points, host, err := flags.points(cmd.Context(), args, *pointFile)
		if err != nil {
			return err
		}
		plans, err := flags.plans(points, host, flags.Recipes)
		switch {
		case err != nil:
			return err
		case *diff && len(plans) != 2:
			return cli.Usagef("--diff needs a selection of two points, and this has %d", len(plans))
		case *diff:
			return printDiffs(cmd, plans[:1], plans[1:], *asJSON)
		case *against != "":
			var before []*plan.Plan
			files, err := readRecipes(strings.TrimPrefix(*against, "built-in"))
			if err == nil {
				before, err = flags.plans(points, host, files)
			}
			if err != nil {
				return err
			}
			return printDiffs(cmd, before, plans, *asJSON)
		case *asJSON && *pointFile != "":
			return cli.JSON(cmd.OutOrStdout(), plans[0])
		case *asJSON:
			return cli.JSON(cmd.OutOrStdout(), plans)
		}
		for _, p := range plans {
			fmt.Fprintf(cmd.OutOrStdout(), "# %s\n%s\n", title(p), p.Script())
		}
		return nil
	}
	return cmd
}

func title(p *plan.Plan) string {
	return cli.Plain(fmt.Sprintf("%s, %s, conc %d: recipe %s", p.Point.Model, p.Point.Shape(), p.Point.Conc, p.Recipe))
}

func printDiffs(cmd *cobra.Command, from, to []*plan.Plan, asJSON bool) (err error) {
	diffs := make([][]plan.Change, len(from))
	for i := range from {
		diffs[i] = plan.Diff(from[i], to[i])
	}
	if asJSON {
		return cli.JSON(cmd.OutOrStdout(), diffs)
	}
	for i := 0; i < len(diffs) && err == nil; i++ {
		fmt.Fprintf(cmd.OutOrStdout(), "# from %s\n#   to %s\n", title(from[i]), title(to[i]))
		table := cli.NewTable(cmd.OutOrStdout(), "SETTING", "FROM", "TO")
		for _, c := range diffs[i] {
			table.Row(fmt.Sprintf("%.80s", c.Setting), fmt.Sprintf("%.60s", c.From), fmt.Sprintf("%.60s", c.To))
		}
		err = table.Flush()
	}
	return err
}

// plans renders points with the built-in recipes and some others. Without a host, none is assumed.
func (r *requestFlags) plans(points []job.Point, host *node.Facts, own []yamlfile.File) ([]*plan.Plan, error) {
	builtIn, err := server.Library("")
	if err != nil {
		return nil, err
	}
	library, err := recipes.Load(slices.Concat(builtIn, own))
	if err != nil {
		return nil, err
	}
	plans := []*plan.Plan{}
	for _, p := range points {
		_, rendered, err := r.Render(library, p, *cmp.Or(host, new(node.Facts)))
		if err != nil {
			return nil, err
		}
		if host != nil && host.Misses(rendered.Needs) != "" {
			return nil, fmt.Errorf("on that host, the point %s", host.Misses(rendered.Needs))
		}
		plans = append(plans, &rendered.Plan)
	}
	return plans, nil
}

func (r *requestFlags) points(ctx context.Context, args []string, pointFile string) (points []job.Point, host *node.Facts, _ error) {
	if pointFile != "" {
		data, err := os.ReadFile(pointFile)
		if err != nil {
			return nil, host, err
		}
		point, facts, err := recipes.ParseInputs(data)
		if err != nil {
			return nil, host, fmt.Errorf("%s: %w", pointFile, err)
		}
		return []job.Point{point}, &facts, r.readOptions()
	}
	req, err := r.read(ctx, args)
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
