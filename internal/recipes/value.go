package recipes

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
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
}

func (v *value) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	v.pos, v.kind = d.Pos(n), n.Kind
	switch n.Kind {
	case yaml.SequenceNode:
		d.Value(n, &v.items)
	case yaml.MappingNode:
		d.Value(n, &v.fields)
	default:
		parts, err := splitTemplate(n.Value)
		if err == nil {
			_, err = plan.Expand(n.Value, checkPlaceholder)
		}
		switch {
		case err != nil:
			d.Errorf(n, "%v", err)
		case len(parts) > 1:
			v.parts = parts
		default:
			v.literal = scalar(n)
		}
	}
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
	switch digits := strings.ReplaceAll(n.Value, "_", ""); n.ShortTag() {
	case "!!null":
		return nil
	case "!!bool":
		return datum(strings.ToLower(n.Value))
	case "!!int", "!!float":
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
		if parts = append(parts, text); !found {
			return parts, nil
		}
		end := closingParen(rest)
		if end < 0 {
			return nil, errors.New(`"$(" is not closed; put quotes round a value whose expression holds ", " or ": "`)
		}
		parts, s = append(parts, rest[:end]), rest[end+1:]
	}
}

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
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

// sole returns the expression of a value that is nothing else. Such a value
// keeps the expression's type.
func (v *value) sole() (string, bool) {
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

// A datum is an evaluated value, as JSON. nil stands for null, which leaves a
// flag, variable or key out.
type datum []byte

func toDatum[T any](v T) datum {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil || b.String() == "null\n" {
		return nil
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}

// String returns the datum as a command-line argument.
func (d datum) String() string {
	if len(d) == 0 || d[0] != '"' {
		return string(d)
	}
	if bytes.IndexByte(d, '\\') < 0 {
		return string(d[1 : len(d)-1])
	}
	var s string
	_ = json.Unmarshal(d, &s) // toDatum wrote it
	return s
}

// An object is a set of flags, variables or JSON keys, in the order first set.
type object []member

type member struct {
	key   string
	value datum
}

func (o object) get(key string) datum {
	if i := o.index(key); i >= 0 {
		return o[i].value
	}
	return nil
}

func (o object) index(key string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.key == key })
}

func (o *object) set(key string, value datum) {
	switch i := o.index(key); {
	case i >= 0 && value == nil:
		*o = slices.Delete(*o, i, i+1)
	case i >= 0:
		(*o)[i].value = value
	case value != nil:
		*o = append(*o, member{key, value})
	}
}

func (o object) datum() datum {
	members := make([][]byte, len(o))
	for i, m := range o {
		members[i] = slices.Concat(toDatum(m.key), datum(":"), m.value)
	}
	return enclose('{', members, '}')
}

func enclose(opening byte, items [][]byte, closing byte) datum {
	return append(append(datum{opening}, bytes.Join(items, []byte(","))...), closing)
}

// argv writes the object as flags: true is a switch, and false is left out.
func (o object) argv() []string {
	var argv []string
	for _, m := range o {
		switch string(m.value) {
		case "false":
		case "true":
			argv = append(argv, m.key)
		default:
			argv = append(argv, m.key, m.value.String())
		}
	}
	return argv
}

func (o object) environment() map[string]string {
	env := make(map[string]string, len(o))
	for _, m := range o {
		env[m.key] = m.value.String()
	}
	return env
}

// isSet reports whether a flag would appear on the command line.
func (o object) isSet(flag string) bool { return o.get(flag) != nil && string(o.get(flag)) != "false" }
