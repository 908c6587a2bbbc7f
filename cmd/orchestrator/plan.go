package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/inferencex"
	"gpusweep/internal/launch"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/recipes"
	"gpusweep/internal/submission"
	"gpusweep/internal/yamlfile"
)

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan " + modes + " " + waysIn,
		Short: "Print the commands that points would run",
		Example: "  orchestrator plan -f sweep.yaml\n" +
			"  orchestrator plan --config-files configs/sweeps/kimik3-mi355x.yaml --config-keys '*lmcache' --conc 8\n" +
			"  orchestrator plan --point point.json --json",
	}
	flags := sweepFlags(cmd)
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
		described, err := flags.describe(rows, host, flags.Recipes)
		if err != nil {
			return err
		}
		printFindings(cmd, described)
		launches := described.Launches

		switch {
		case *diff && len(launches) != 2:
			return cli.Usagef("--diff needs a selection of two points, and this has %d", len(launches))
		case *diff:
			err = printDiffs(cmd, launches[:1], launches[1:], *asJSON)
		case *against != "":
			err = flags.compareWith(*against, rows, host, launches, *asJSON)
		case *pointFile != "" && len(launches) == 0:
			return errors.New("the point was skipped, so there is no plan")
		case *pointFile != "" && *asJSON:
			err = cli.JSON(cmd.OutOrStdout(), launches[0])
		case *asJSON:
			err = cli.JSON(cmd.OutOrStdout(), launches)
		default:
			for _, l := range launches {
				fmt.Fprintf(cmd.OutOrStdout(), "# %s\n%s\n", cli.Plain(l.Title()), l.Script())
			}
		}
		return errors.Join(err, described.Errors.Err())
	}
	return cmd
}

// describe renders rows with the built-in recipes and some others. Without a host, none is assumed.
func (r *requestFlags) describe(rows []inferencex.Row, host *node.Facts, own []yamlfile.File) (*submission.Described, error) {
	builtIn, err := submission.Library("")
	if err != nil {
		return nil, err
	}
	req := r.Draft
	req.Recipes = own
	described, err := req.Describe(builtIn, rows, *cmp.Or(host, new(node.Facts)))
	if err != nil || host == nil {
		return described, err
	}
	for _, l := range described.Launches {
		if shortfall := host.Misses(l.Needs); shortfall != "" {
			return nil, fmt.Errorf("on that host, the point %s", shortfall)
		}
	}
	return described, nil
}

// printFindings prints all but lint's errors, which end the command. A missing file is needed only to submit.
func printFindings(cmd *cobra.Command, described *submission.Described) {
	for _, note := range described.Notes {
		cmd.PrintErrln(cli.Plain(note))
	}
	for _, problem := range described.Skipped {
		cmd.PrintErrln("skipped:", problem)
	}
	printWarnings(cmd, slices.Concat(described.Missing, described.Warnings))
}

// compareWith prints how some launches differ from those that the recipes in a directory, or the built-in ones, give.
func (r *requestFlags) compareWith(
	dir string, rows []inferencex.Row, host *node.Facts, launches []*launch.Description, asJSON bool,
) error {
	if r.file != nil {
		return cli.Usagef("--against compares recipes, and a sweep file or a command has none")
	}
	if dir == "built-in" {
		dir = ""
	}
	files, err := readRecipes(dir)
	if err != nil {
		return err
	}
	before, err := r.describe(rows, host, files)
	if err != nil {
		return err
	}
	if len(before.Launches) != len(launches) {
		return errors.New("the two sets of recipes can run different points; select those that both can")
	}
	return printDiffs(r.cmd, before.Launches, launches, asJSON)
}

func printDiffs(cmd *cobra.Command, from, to []*launch.Description, asJSON bool) (err error) {
	diffs := make([][]plan.Change, len(from))
	for i := range from {
		diffs[i] = plan.Diff(from[i].Plans(), to[i].Plans())
	}
	if asJSON {
		return cli.JSON(cmd.OutOrStdout(), diffs)
	}
	for i := 0; i < len(diffs) && err == nil; i++ {
		fmt.Fprintf(cmd.OutOrStdout(), "# from %s\n#   to %s\n", cli.Plain(from[i].Title()), cli.Plain(to[i].Title()))
		table := cli.NewTable(cmd.OutOrStdout(), "SETTING", "FROM", "TO")
		for _, c := range diffs[i] {
			table.Row(fmt.Sprintf("%.80s", c.Setting), fmt.Sprintf("%.60s", c.From), fmt.Sprintf("%.60s", c.To))
		}
		err = table.Flush()
	}
	return err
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
	if r.isOwn() {
		return nil, nil, cli.Usagef("--point takes the place of a sweep file, a command and --url")
	}
	data, err := os.ReadFile(pointFile)
	if err != nil {
		return nil, nil, err
	}
	if err := errors.Join(r.readOptions(), r.readCheckout(ctx)); err != nil {
		return nil, nil, err
	}
	row, err := inferencex.ParseRow(data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", pointFile, err)
	}
	if row != nil {
		row.Config = pointFile
		return []inferencex.Row{*row}, nil, r.readCluster(row.Point)
	}
	point, facts, err := recipes.ParseInputs(data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", pointFile, err)
	}
	return []inferencex.Row{{Config: pointFile, Point: point}}, &facts, r.readCluster(point)
}
