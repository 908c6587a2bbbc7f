package recipes

import (
	"encoding/json"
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
	err      error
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
	machine := vm.VM{MemoryBudget: 4 * maxListLen}
	result, err := machine.Run(e.programs[text], map[string]any(e.scope))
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

func (e *evaluator) datum(v *value) datum {
	d := e.build(v)
	if len(d) > maxValueSize {
		e.failf(v.pos, "the value is longer than %d bytes", maxValueSize)
		return nil
	}
	return d
}

func (e *evaluator) build(v *value) datum {
	if v == nil {
		return nil
	}
	if text, ok := v.sole(); ok {
		return e.run(v.pos, text)
	}
	switch {
	case v.kind == yaml.MappingNode:
		var o object
		e.merge(&o, v.fields)
		return o.datum()
	case v.kind == yaml.SequenceNode:
		var items [][]byte
		for i := range v.items {
			if d := e.datum(&v.items[i]); d != nil {
				items = append(items, d)
			}
		}
		return enclose('[', items, ']')
	case v.parts != nil:
		var b strings.Builder
		for i, part := range v.parts {
			if i%2 == 1 && b.Len() <= maxValueSize {
				part = e.run(v.pos, part).String()
			}
			b.WriteString(part)
		}
		return toDatum(b.String())
	}
	return v.literal
}

func (e *evaluator) merge(o *object, values yamlfile.Map[value]) {
	for i := range values {
		o.set(values[i].Key, e.datum(&values[i].Value))
	}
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
	n, err := strconv.Atoi(string(d))
	if d != nil && (err != nil || n < 0) {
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
