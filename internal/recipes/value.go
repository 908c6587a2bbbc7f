package recipes

import (
	"encoding/json"
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// A value is YAML whose scalars may hold $(expressions).
type value struct {
	pos  yamlfile.Pos
	kind yaml.Kind

	literal datum               // a scalar without expressions
	parts   []string            // a scalar with them: text, expression, text, ...
	items   []value             // a list
	fields  yamlfile.Map[value] // a mapping

	constant datum // what a list or a mapping without expressions evaluates to
}

func (v *value) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	v.pos = d.Pos(n)
	v.kind = n.Kind
	switch n.Kind {
	case yaml.SequenceNode:
		d.Value(n, &v.items)
		v.foldConstant()
	case yaml.MappingNode:
		d.Value(n, &v.fields)
		v.foldConstant()
	default:
		if err := v.decodeScalar(n); err != nil {
			d.Errorf(n, "%v", err)
		}
	}
}

// foldConstant evaluates a list or a mapping once if it holds no expression, so that no point has to.
func (v *value) foldConstant() {
	for i := range v.items {
		if !v.items[i].isConstant() {
			return
		}
	}
	for i := range v.fields {
		if !v.fields[i].Value.isConstant() {
			return
		}
	}
	var e evaluator
	if folded := e.datum(v); e.err == nil { // one that is too long is refused when a point uses it
		v.constant = folded
	}
}

func (v *value) isConstant() bool {
	return v.constant != nil || v.kind == yaml.ScalarNode && v.parts == nil
}

func (v *value) decodeScalar(n *yaml.Node) error {
	if strings.ContainsRune(n.Value, 0) {
		return errors.New("a value cannot hold a NUL character")
	}
	parts, err := splitTemplate(n.Value)
	if err != nil {
		return err
	}
	if _, err := plan.Expand(n.Value, checkPlaceholder); err != nil {
		return err
	}
	if len(parts) > 1 {
		v.parts = parts
	} else {
		v.literal = scalar(n)
	}
	return nil
}

// isNull reports whether the value is written as null, which removes a setting.
func (v *value) isNull() bool {
	return v.kind == yaml.ScalarNode && v.literal == nil && v.parts == nil
}

func checkPlaceholder(name string) (string, error) {
	if !plan.Known(name) {
		return "", errors.New("not a placeholder that a node fills; an expression is written $(like this)")
	}
	return "", nil
}

// scalar keeps a number as it is written, so that 0.90 and 6000.0 reach the
// engine that way.
func scalar(n *yaml.Node) datum {
	switch n.ShortTag() {
	case "!!null":
		return nil
	case "!!bool":
		return datum(strings.ToLower(n.Value))
	case "!!int", "!!float":
		digits := strings.ReplaceAll(n.Value, "_", "")
		if json.Valid([]byte(digits)) {
			return datum(digits)
		}
	}
	return toDatum(n.Value)
}

// splitTemplate cuts "a$(x)b" into "a", "x", "b".
func splitTemplate(s string) ([]string, error) {
	var parts []string
	for {
		text, rest, found := strings.Cut(s, "$(")
		parts = append(parts, text)
		if !found {
			return parts, nil
		}
		end := closingParen(rest)
		if end < 0 {
			return nil, errors.New(`"$(" is not closed; put quotes round a value whose expression holds ", " or ": "`)
		}
		parts = append(parts, rest[:end])
		s = rest[end+1:]
	}
}

// closingParen returns the index of the first unmatched ")" outside quotes, or -1.
func closingParen(s string) int {
	var quote rune
	depth := 1
	for i, c := range s {
		switch {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '(':
			depth++
		case c == ')':
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}

// wholeExpression returns the expression of a value that is nothing else. Such a value
// keeps the expression's type.
func (v *value) wholeExpression() (string, bool) {
	if len(v.parts) == 3 && v.parts[0] == "" && v.parts[2] == "" {
		return v.parts[1], true
	}
	return "", false
}

// A condition is a bare expression that is true or false.
type condition struct {
	pos  yamlfile.Pos
	text string
}

func (c *condition) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	c.pos = d.Pos(n)
	d.Value(n, &c.text)
}
