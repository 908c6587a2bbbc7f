package httpapi_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"gpusweep/internal/access"
)

// A field or parameter gets its description from a doc tag.
func TestTheDocumentDescribesEverything(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	doc := gjson.Parse(f.call(f.token("viewer", access.Viewer), "GET /openapi.json", "").Body.String())
	checked := 0
	wantDescription := func(name string, item gjson.Result) {
		checked++
		if item.Get("description").String() == "" {
			t.Errorf("%s has no description", name)
		}
	}
	schemas := doc.Get("components.schemas").Map()
	for name, schema := range schemas {
		for field, property := range schema.Get("properties").Map() {
			wantDescription("the field "+name+"."+field, property)
		}
	}
	for _, operations := range doc.Get("paths").Map() {
		for _, op := range operations.Map() {
			for _, parameter := range op.Get("parameters").Array() {
				wantDescription("the parameter "+parameter.Get("name").String()+" of "+op.Get("operationId").String(), parameter)
			}
		}
	}
	t.Logf("checked %d fields and parameters", checked)

	forms := schemas["Result"].Get("properties.metrics.anyOf.#.$ref").Array()
	if len(forms) != 2 {
		t.Fatalf("metrics has the forms %v, want the agentic one and the fixed-length one", forms)
	}
	for _, form := range forms {
		name := strings.TrimPrefix(form.String(), "#/components/schemas/")
		if !schemas[name].Get("properties.infmax_model_prefix").Exists() {
			t.Errorf("the schema %s lacks InferenceX's fields", name)
		}
	}
}
