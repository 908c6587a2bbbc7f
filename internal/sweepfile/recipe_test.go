package sweepfile

import (
	"testing"

	"gpusweep/internal/launch"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

func TestARecipeIsLabelledByItsCommands(t *testing.T) {
	const base = `schema: 2
model: {path: "hf:org/m", container: "org/sglang:1"}
engine: sglang
benchmark: {type: sa-bench, isl: 128, osl: 64, concurrencies: 4x8}
`
	for want, roles := range map[string]string{
		"tp2 128/64": "agg: {workers: 1, gpus: 2, args: {tp-size: 2}}",
		"1xtp4 + 2xtp2 128/64": "prefill: {nodes: 1, workers: 1, args: {tp-size: 4}}, " +
			"decode: {nodes: 1, workers: 2, args: {tp-size: 2}}",
	} {
		recipe := yamlfile.New("r.yaml", []byte(base+"roles: {"+roles+"}"))
		file, err := OfRecipe(recipe, "", "", LoadFlags{})
		if err != nil {
			t.Fatal(err)
		}
		sweep, err := Open(&request.Request{SweepFile: &request.SweepFile{File: file, Settings: []yamlfile.File{recipe}}})
		if err != nil {
			t.Fatal(err)
		}
		rows, err := sweep.Rows("pool")
		if err != nil || len(rows) != 2 {
			t.Fatal(rows, err)
		}
		spec, err := launch.Read(sweep.Reader().Of("r", request.Options{}), launch.Request{Point: rows[0].Point})
		if err != nil || spec.Errors != nil {
			t.Fatal(err, spec)
		}
		plans, err := spec.Plans(4)
		if err != nil {
			t.Fatal(err)
		}
		if p := plans.Head(); p.Point.Shape() != want || p.Point.Model != "org/m" || p.Workload.Fixed.Requests != 40 {
			t.Errorf("got %s of %s with %+v, want %s", p.Point.Shape(), p.Point.Model, p.Workload.Fixed, want)
		}
	}
}
