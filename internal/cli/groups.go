package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const groupAnnotation = "gpusweep-group"

// Group calls a function that defines flags, and puts those that it does not itself group under a heading of the help.
func Group(flags *pflag.FlagSet, heading string, define func()) {
	earlier := map[string]bool{}
	flags.VisitAll(func(f *pflag.Flag) { earlier[f.Name] = true })
	define()
	flags.VisitAll(func(f *pflag.Flag) {
		if !earlier[f.Name] && f.Annotations[groupAnnotation] == nil {
			annotate(flags, f.Name, groupAnnotation, heading)
		}
	})
}

// ShowGroups has a command's help list its flags under their headings, in the order given, and then the other flags.
func ShowGroups(cmd *cobra.Command, headings ...string) {
	const others = "Other flags"
	headings = append(slices.Clip(headings), others)
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		cmd.Printf("Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
		for _, heading := range headings {
			group := pflag.NewFlagSet(heading, pflag.ContinueOnError)
			group.SortFlags = false
			cmd.Flags().VisitAll(func(f *pflag.Flag) {
				if cmp.Or(strings.Join(f.Annotations[groupAnnotation], ""), others) == heading {
					group.AddFlag(f)
				}
			})
			if group.HasAvailableFlags() {
				cmd.Printf("\n%s:\n%s", heading, group.FlagUsages())
			}
		}
		return nil
	})
}
