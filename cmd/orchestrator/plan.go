package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/inferencex"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/recipes/gang"
	"gpusweep/internal/server"
	"gpusweep/internal/submission"
	"gpusweep/internal/yamlfile"
)

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "plan " + modes,
		Short:   "Print the commands that points would run",
		Example: "  orchestrator plan --config-files configs/sweeps/kimik3-mi355x.yaml --config-keys '*lmcache' --conc 8\n  orchestrator plan --point point.json --json",
	}
	flags := selectionFlags(cmd).withOptions(cmd)
	pointFile := cmd.Flags().String("point", "", "a JSON file with one point and optionally host facts, or with one multi-node row, in place of a selection")
	asJSON := cmd.Flags().Bool("json", false, "print JSON: one plan for --point, or else a list")
	diff := cmd.Flags().Bool("diff", false, "compare the selection's two points, flag by flag")
	against := cmd.Flags().String("against", "", `compare each plan with that from the recipes in this directory, or from "built-in"`)
	cmd.MarkFlagsMutuallyExclusive("diff", "against")
	cmd.MarkFlagsMutuallyExclusive("point", "config-files")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		rows, host, err := flags.rows(cmd.Context(), args, *pointFile)
		if err != nil {
			return err
		}
		multiNode := slices.DeleteFunc(slices.Clone(rows), func(row inferencex.Row) bool { return !row.Multinode() })
		rows = slices.DeleteFunc(rows, inferencex.Row.Multinode)
		if len(multiNode) > 0 && (*diff || *against != "") && !flags.SkipUnsupported {
			return cli.Usagef("--diff and --against compare single-node points only; add --single-node")
		}
		plans, err := flags.plans(rows, host, flags.Recipes)
		switch {
		case err != nil:
			return err
		case *diff && len(plans) != 2:
			return cli.Usagef("--diff needs a selection of two points, and this has %d", len(plans))
		case *diff:
			return printDiffs(cmd, plans[:1], plans[1:], *asJSON)
		case *against != "":
			files, err := readRecipes(strings.TrimPrefix(*against, "built-in"))
			if err != nil {
				return err
			}
			before, err := flags.plans(rows, host, files)
			if err != nil {
				return err
			}
			return printDiffs(cmd, before, plans, *asJSON)
		}
		gangs, err := flags.gangs(multiNode)
		if err != nil {
			return err
		}
		if *asJSON {
			return printPlansAsJSON(cmd.OutOrStdout(), plans, gangs, *pointFile != "")
		}
		for _, p := range plans {
			fmt.Fprintf(cmd.OutOrStdout(), "# %s\n%s\n", title(p), p.Script())
		}
		for _, g := range gangs {
			printGang(cmd.OutOrStdout(), g)
		}
		return nil
	}
	return cmd
}

// printPlansAsJSON prints a list of the single-node plans and then the gangs, or only the first of them.
func printPlansAsJSON(w io.Writer, plans []*plan.Plan, gangs []*gang.Description, onlyFirst bool) error {
	list := []any{} // the two kinds have different keys
	for _, p := range plans {
		list = append(list, p.Print())
	}
	for _, g := range gangs {
		list = append(list, g)
	}
	if !onlyFirst {
		return cli.JSON(w, list)
	}
	if len(list) == 0 {
		return errors.New("the point was skipped, so there is no plan")
	}
	return cli.JSON(w, list[0])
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

// loadLibrary returns the built-in recipes together with some others.
func loadLibrary(own []yamlfile.File) (*recipes.Library, error) {
	builtIn, err := server.Library("")
	if err != nil {
		return nil, err
	}
	return recipes.Load(slices.Concat(builtIn, own))
}

// plans renders single-node rows with the built-in recipes and some others. Without a host, none is assumed.
func (r *requestFlags) plans(rows []inferencex.Row, host *node.Facts, own []yamlfile.File) ([]*plan.Plan, error) {
	library, err := loadLibrary(own)
	if err != nil {
		return nil, err
	}
	routings, warnings, err := r.Route(library, rows)
	if err != nil {
		return nil, err
	}
	printWarnings(r.cmd, warnings)
	plans := []*plan.Plan{}
	var said string
	for i := range rows {
		row, routing := &rows[i], routings[i]
		unsupported := routing.Route == submission.RouteNone
		if unsupported && (!r.SkipUnsupported || len(rows) == 1) {
			return nil, submission.Unsupported(row, routing)
		}
		note := fmt.Sprintf("%s: route %s (%s)", row.Config, routing.Route, routing.Reason)
		if routing.Reason != "" && note != said {
			r.cmd.PrintErrln(cli.Plain(note))
			said = note
		}
		if unsupported {
			continue
		}
		rendered, err := r.planRow(library, row, host)
		if err != nil {
			return nil, err
		}
		plans = append(plans, rendered)
	}
	return plans, nil
}

func (r *requestFlags) planRow(library *recipes.Library, row *inferencex.Row, host *node.Facts) (*plan.Plan, error) {
	_, rendered, err := r.For(row.Config, row.Point).Render(library, row.Point, *cmp.Or(host, new(node.Facts)))
	if err != nil {
		return nil, err
	}
	if host != nil {
		if shortfall := host.Misses(rendered.Needs); shortfall != "" {
			return nil, fmt.Errorf("on that host, the point %s", shortfall)
		}
	}
	return &rendered.Plan, nil
}

// rows returns the selection or, with a point's file, that point and the host that the file describes.
func (r *requestFlags) rows(ctx context.Context, args []string, pointFile string) ([]inferencex.Row, *node.Facts, error) {
	if pointFile == "" {
		req, err := r.read(ctx, args)
		if err != nil {
			return nil, nil, err
		}
		rows, _, err := req.Expand()
		return rows, nil, err
	}
	data, err := os.ReadFile(pointFile)
	if err != nil {
		return nil, nil, err
	}
	if err := errors.Join(r.readOptions(), r.readCheckout(ctx)); err != nil {
		return nil, nil, err
	}
	row, err := submission.ParseGangRow(data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", pointFile, err)
	}
	if row != nil {
		row.Config = pointFile
		return []inferencex.Row{*row}, nil, nil
	}
	point, facts, err := recipes.ParseInputs(data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", pointFile, err)
	}
	return []inferencex.Row{{Config: pointFile, Point: point}}, &facts, nil
}
