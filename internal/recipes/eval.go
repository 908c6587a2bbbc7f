package recipes

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/vm"
	"go.yaml.in/yaml/v3"

	"gpusweep/internal/yamlfile"
)

// An evaluator gives values their meaning for one point. It keeps the first
// error, so that callers can carry on and check once.
type evaluator struct {
	programs map[string]*vm.Program
	scope    scope
	machine  vm.VM
	err      error
}

func newEvaluator(programs map[string]*vm.Program, names scope) evaluator {
	return evaluator{programs: programs, scope: names, machine: vm.VM{MemoryBudget: 4 * maxListLen}}
}

func (e *evaluator) failf(pos yamlfile.Pos, format string, args ...any) {
	if e.err == nil {
		e.err = pos.Errorf(format, args...)
	}
}

func (e *evaluator) run(pos yamlfile.Pos, text string) datum {
	if e.err != nil {
		return nil
	}
	result, err := e.machine.Run(e.programs[text], map[string]any(e.scope))
	if err != nil {
		e.failf(pos, "%s: %s", text, exprCause(err))
		return nil
	}
	d := toDatum(result)
	if d == nil && result != nil {
		e.failf(pos, "%s gives %v, which is not a usable value", text, result)
	}
	return d
}

func (e *evaluator) holds(c condition) bool {
	result := string(e.run(c.pos, c.text))
	if result != "true" && result != "false" {
		e.failf(c.pos, "%s is neither true nor false", c.text)
	}
	return result == "true"
}

// datum evaluates a value. An absent one gives nil.
func (e *evaluator) datum(v *value) datum {
	if v == nil {
		return nil
	}
	return e.bounded(v.pos, e.build(v))
}

func (e *evaluator) bounded(pos yamlfile.Pos, d datum) datum {
	if len(d) > maxValueSize {
		e.failf(pos, "the value is longer than %d bytes", maxValueSize)
		return nil
	}
	return d
}

func (e *evaluator) build(v *value) datum {
	if text, ok := v.wholeExpression(); ok {
		return e.run(v.pos, text)
	}
	switch {
	case v.constant != nil:
		return v.constant
	case v.kind == yaml.MappingNode:
		fields := make(object, 0, len(v.fields))
		e.merge(&fields, v.fields)
		return fields.datum()
	case v.kind == yaml.SequenceNode:
		return e.list(v.items)
	case v.parts != nil:
		return e.template(v)
	}
	return v.literal
}

// list leaves out the items that are null.
func (e *evaluator) list(values []value) datum {
	items := make([][]byte, 0, len(values))
	for i := range values {
		if d := e.datum(&values[i]); d != nil {
			items = append(items, d)
		}
	}
	return slices.Concat(datum("["), bytes.Join(items, []byte(",")), datum("]"))
}

// template joins the text of a scalar with the results of its expressions.
func (e *evaluator) template(v *value) datum {
	var text strings.Builder
	for i, part := range v.parts {
		if text.Len() > maxValueSize {
			break // the caller refuses it
		}
		if i%2 == 1 {
			part = e.run(v.pos, part).String()
		}
		text.WriteString(part)
	}
	return toDatum(text.String())
}

// merge evaluates values into an object. Each replaces the whole of an earlier one with its key.
func (e *evaluator) merge(o *object, values yamlfile.Map[value]) {
	for i := range values {
		o.set(values[i].Key, e.datum(&values[i].Value))
	}
}

// overlay evaluates a value on top of an earlier one. Mappings are merged key by key, at every depth.
func (e *evaluator) overlay(earlier datum, v *value) datum {
	if v.kind != yaml.MappingNode || !earlier.isObject() {
		return e.datum(v)
	}
	fields := earlier.object()
	for i := range v.fields {
		field := &v.fields[i]
		fields.set(field.Key, e.overlay(fields.get(field.Key), &field.Value))
	}
	return e.bounded(v.pos, fields.datum())
}

func (e *evaluator) text(v *value) string { return e.datum(v).String() }

func (e *evaluator) texts(values []value) []string {
	var texts []string
	for i := range values {
		if d := e.datum(&values[i]); d != nil {
			texts = append(texts, d.String())
		}
	}
	return texts
}

// count evaluates a whole number that is not negative. Absent is 0.
func (e *evaluator) count(v *value) int {
	d := e.datum(v)
	if d == nil {
		return 0
	}
	n, err := strconv.Atoi(string(d))
	if err != nil || n < 0 {
		e.failf(v.pos, "expected a whole number, found %s", []byte(d))
	}
	return n
}

// define adds a variable to the scope.
func (e *evaluator) define(name string, v *value) { e.scope[name] = native(e.datum(v)) }

// native converts a datum for use in further expressions. Whole numbers become
// ints, whichever way they were computed.
func native(d datum) any {
	if n, err := strconv.Atoi(string(d)); err == nil {
		return n
	}
	var ints []int
	if json.Unmarshal(d, &ints) == nil {
		return ints
	}
	var other any
	_ = json.Unmarshal(d, &other) // leaves nil for null
	return other
}
