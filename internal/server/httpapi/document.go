package httpapi

import (
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/api"
	"gpusweep/internal/measure"
)

const schemaPrefix = "#/components/schemas/"

// completeDocument adds to the OpenAPI document what the handlers' types do not say. It comes after every route.
func completeDocument(doc *huma.OpenAPI) {
	describeMetrics(doc.Components.Schemas.Map())
	unknown := &huma.Header{
		Description: "The query parameters that were ignored, because this operation does not have them",
		Schema:      &huma.Schema{Type: huma.TypeString},
	}
	for _, path := range doc.Paths {
		for _, op := range []*huma.Operation{path.Get, path.Post, path.Put, path.Delete} {
			if op != nil {
				addResponseHeader(op, api.UnknownParametersHeader, unknown)
			}
		}
	}
}

func addResponseHeader(op *huma.Operation, name string, header *huma.Header) {
	for _, response := range op.Responses {
		if response.Headers == nil {
			response.Headers = map[string]*huma.Header{}
		}
		response.Headers[name] = header
	}
}

// describeMetrics gives a result's metrics the schemas of the types that write them. They are
// passed on as they were stored, and a script's own file may have fewer fields or more.
func describeMetrics(schemas map[string]*huma.Schema) {
	registry := huma.NewMapRegistry(schemaPrefix, func(t reflect.Type, hint string) string {
		return "Metrics" + huma.DefaultSchemaNamer(t, hint)
	})
	agentic := registry.Schema(reflect.TypeFor[measure.Aggregate](), true, "")
	fixed := registry.Schema(reflect.TypeFor[measure.FixedFields](), true, "")
	for name, schema := range registry.Map() {
		schema.Required = nil
		schema.AdditionalProperties = true
		schemas[name] = schema
	}
	registry.SchemaFromRef(agentic.Ref).Description = "The metrics of an agentic replay"
	registry.SchemaFromRef(fixed.Ref).Description = "The metrics of a run at fixed lengths. Its latencies are further " +
		"fields named for a statistic and a figure, such as median_ttft and p99_itl, in seconds"
	schemas["Result"].Properties["metrics"].AnyOf = []*huma.Schema{agentic, fixed}
}
