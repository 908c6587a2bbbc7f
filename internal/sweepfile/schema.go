package sweepfile

import (
	"reflect"
	"strings"

	"gpusweep/internal/yamlfile"
)

// A Schema is a JSON Schema, with as much of that language as a sweep file needs.
type Schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Others      *Schema            `json:"additionalProperties,omitempty"`
	Not         *Schema            `json:"not,omitempty"`
}

// JSONSchema describes a sweep file to editors. It is worked out from the types that the file is read into.
func JSONSchema() *Schema {
	s := schemaOf(reflect.TypeFor[File]())
	s.Dialect = "http://json-schema.org/draft-07/schema#"
	s.Description = "A sweep of gpusweep: each server meets each load"
	return s
}

func schemaOf(t reflect.Type) *Schema {
	// Text may be written as a number or a boolean, as the value of a flag often is.
	text := &Schema{Type: []string{"string", "number", "boolean"}}
	switch {
	case t == reflect.TypeFor[seconds]():
		return &Schema{Type: []string{"string", "integer"}}
	case t == reflect.TypeFor[commandLine]():
		return &Schema{Type: []string{"string", "array"}, Items: text}
	case t.Kind() == reflect.Slice && t.PkgPath() == reflect.TypeFor[yamlfile.File]().PkgPath(): // a yamlfile.Map
		value, _ := t.Elem().FieldByName("Value")
		return &Schema{Type: []string{"object"}, Others: schemaOf(value.Type)}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.Slice:
		return &Schema{Type: append(schemaOf(t.Elem()).Type, "array"), Items: schemaOf(t.Elem())}
	case reflect.Struct:
		return schemaOfFields(t)
	case reflect.Bool:
		return &Schema{Type: []string{"boolean"}}
	case reflect.Int:
		return &Schema{Type: []string{"integer"}}
	case reflect.Float64:
		return &Schema{Type: []string{"number"}}
	}
	return text
}

func schemaOfFields(t reflect.Type) *Schema {
	nothing := &Schema{Not: &Schema{}}
	s := &Schema{Type: []string{"object"}, Properties: map[string]*Schema{}, Others: nothing}
	for _, field := range reflect.VisibleFields(t) {
		name, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if name == "" {
			continue
		}
		property := schemaOf(field.Type)
		property.Description = field.Tag.Get("doc")
		if values := field.Tag.Get("enum"); values != "" {
			property.Enum = strings.Split(values, ",")
		}
		s.Properties[name] = property
		if option == "required" {
			s.Required = append(s.Required, name)
		}
	}
	return s
}
