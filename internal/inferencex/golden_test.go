package inferencex_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

type generatorCase struct {
	Name, Command, Runners, Expected string
	Changelog, Policy                string
	Unordered                        bool
	Masters                          []string
	Options                          json.RawMessage
	Error                            *struct{ Mentions []string }
}

func TestRowsMatchInferenceXGenerator(t *testing.T) {
	dirs, err := filepath.Glob(testrig.Shared(t, "sweeps", "seeds", "*"))
	testrig.Check(t, err)
	for _, dir := range append(dirs, testrig.Shared(t, "sweeps", "head")) {
		for _, c := range testrig.ReadJSON[struct{ Cases []generatorCase }](t, filepath.Join(dir, "cases.json")).Cases {
			t.Run(filepath.Base(dir)+"/"+c.Name, func(t *testing.T) {
				t.Parallel()
				rows, err := c.expand(t, dir)
				if c.Error != nil {
					testrig.WantError(t, err, c.Error.Mentions...)
					return
				}
				testrig.Check(t, err)
				want := testrig.ReadJSON[any](t, filepath.Join(dir, c.Expected))
				var order cmp.Options
				if c.Unordered {
					order = cmp.Options{cmpopts.SortSlices(func(a, b any) bool { return fmt.Sprint(a) < fmt.Sprint(b) })}
				}
				if diff := cmp.Diff(want, testrig.AsJSON(t, rows), order); diff != "" {
					t.Errorf("rows differ (-want +got):\n%.3000s", diff)
				}
			})
		}
	}
}

func (c generatorCase) expand(t testing.TB, dir string) ([]inferencex.Row, error) {
	var files []yamlfile.File
	for _, name := range append([]string{c.Runners}, c.Masters...) {
		f, err := yamlfile.Read(filepath.Join(dir, name))
		testrig.Check(t, err)
		files = append(files, f)
	}
	catalog, err := inferencex.Load(files[1:], files[0])
	if err != nil {
		return nil, err
	}
	selection := testrig.Unmarshal[request.Selection](t, c.Options)
	if c.Command != "changelog" {
		return catalog.Expand(selection)
	}

	log, logErr := yamlfile.Read(filepath.Join(dir, c.Changelog))
	policy, policyErr := yamlfile.Read(filepath.Join(dir, c.Policy))
	entries, problems := yamlfile.Decode[[]inferencex.Change](log)
	testrig.Check(t, errors.Join(logErr, policyErr, problems.Err()))
	var changes []inferencex.Change
	for _, n := range testrig.Unmarshal[struct{ Entries []int }](t, c.Options).Entries {
		changes = append(changes, entries[n-1])
	}
	rows, err := catalog.ExpandChanges(changes, selection, nil)
	ranking := testrig.Unmarshal[request.Ranking](t, c.Options)
	ranking.Policy = policy
	return rows, errors.Join(err, inferencex.Rank(ranking, rows))
}

// The target is 0.1 s, from reading the files to having the rows.
func BenchmarkExpandWholeCatalog(b *testing.B) {
	dir := testrig.Shared(b, "sweeps", "head")
	whole := generatorCase{Runners: "runners.yaml", Masters: []string{"nvidia-master.yaml", "amd-master.yaml"}, Options: []byte("{}")}
	for b.Loop() {
		rows, err := whole.expand(b, dir)
		testrig.Check(b, err)
		b.ReportMetric(float64(len(rows)), "rows")
	}
}
