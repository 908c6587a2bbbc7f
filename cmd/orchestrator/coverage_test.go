package main

import (
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/submission"
	"gpusweep/internal/testrig"
)

func TestCoverageTableCountsFurtherSourcesAndReasons(t *testing.T) {
	var table strings.Builder
	testrig.Check(t, printCoverage(&table, []submission.Coverage{
		{Config: "one", Points: 1, Route: submission.RouteRecipe, Sources: []string{"kimi"}},
		{Config: "many", Points: 3, Route: submission.RouteSrtSlurm, Sources: []string{"a.yaml", "b.yaml", "c.yaml"}},
		{Config: "none", Points: 2, Route: submission.RouteNone, Reasons: []string{"d.yaml is missing", "e.yaml is missing"}},
	}))
	want := []string{
		"CONFIG POINTS ROUTE SOURCE REASON",
		"one 1 recipe kimi -",
		"many 3 srt-slurm a.yaml (and 2 more) -",
		"none 2 none - d.yaml is missing (and 1 more)",
	}
	var got []string
	for line := range strings.Lines(table.String()) {
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the table is:\n%s", table.String())
	}
}
