package bind

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/yamlfile"
)

// at returns what some nested keys lead to, or nil if that is absent or null.
func at(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		n = yamlfile.Lookup(n, key)
	}
	if n == nil || n.Tag == "!!null" {
		return nil
	}
	return n
}

// textAt returns the scalar that some nested keys lead to as it is written, or "".
func textAt(n *yaml.Node, keys ...string) string {
	if n = at(n, keys...); n == nil {
		return ""
	}
	return n.Value
}

// keyOf returns a setting's key as a mapping spells it, with dashes or with underscores.
func keyOf(args *yaml.Node, name string) string {
	if other := strings.ReplaceAll(name, "-", "_"); yamlfile.Lookup(args, other) != nil {
		return other
	}
	return name
}

// setting returns the first of an engine's settings that is given, or "".
func setting(args *yaml.Node, names ...string) string {
	for _, name := range names {
		if value := textAt(args, keyOf(args, name)); value != "" {
			return value
		}
	}
	return ""
}

// size returns a parallel size, which is 1 if it is absent and 0 if it is no number.
func size(args *yaml.Node, names ...string) int {
	n, _ := strconv.Atoi(cmp.Or(setting(args, names...), "1"))
	return n
}

func isOn(args *yaml.Node, name string) bool {
	return slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(setting(args, name)))
}

func text(s string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: s}
}

func plain(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: s} }

func number(n int) *yaml.Node { return plain(strconv.Itoa(n)) }

// set gives a key of a mapping a value. A key that exists keeps its place.
func set(mapping *yaml.Node, key string, value *yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			pair[1] = value
			return
		}
	}
	mapping.Content = append(mapping.Content, text(key), value)
}

// remove takes keys out of a mapping, which may be nil.
func remove(mapping *yaml.Node, keys ...string) {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return
	}
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		if slices.Contains(keys, mapping.Content[i].Value) {
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
		}
	}
}

// section returns the mapping that some nested keys lead to, and makes those that are missing. If something else is
// in the way, that is left for the recipe's reader to report, and the mapping returned is no part of the tree.
func section(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		child := at(n, key)
		switch {
		case child == nil:
			child = &yaml.Node{Kind: yaml.MappingNode}
			set(n, key, child)
		case child.Kind != yaml.MappingNode:
			return &yaml.Node{Kind: yaml.MappingNode}
		}
		n = child
	}
	return n
}

func clone(n *yaml.Node) *yaml.Node {
	copied := *n
	copied.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		copied.Content[i] = clone(child)
	}
	return &copied
}

// walk visits every node of a tree.
func walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		walk(child, visit)
	}
}

// write prints a tree as YAML, with the line that each of its lines came from. A plain scalar stays plain and
// any other is quoted, so each keeps the type that PyYAML gives it.
func write(tree *yaml.Node) (content string, lines []int) {
	var w writer
	w.block(tree, "")
	return w.String(), w.lines
}

type writer struct {
	strings.Builder
	lines []int
}

// block writes a mapping or a list that is not empty.
func (w *writer) block(n *yaml.Node, indent string) {
	if n.Kind == yaml.SequenceNode {
		for _, item := range n.Content {
			w.entry(indent, "-", item.Line, item)
		}
		return
	}
	for pair := range slices.Chunk(n.Content, 2) {
		w.entry(indent, inline(pair[0])+":", pair[0].Line, pair[1])
	}
}

func (w *writer) entry(indent, lead string, line int, value *yaml.Node) {
	w.lines = append(w.lines, line)
	w.WriteString(indent + lead)
	if len(value.Content) == 0 {
		w.WriteString(" " + inline(value) + "\n")
		return
	}
	w.WriteByte('\n')
	w.block(value, indent+"  ")
}

// inline returns a scalar, or an empty mapping or list.
func inline(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "{}"
	case n.Kind == yaml.SequenceNode:
		return "[]"
	case n.Tag == "!!null":
		return "null"
	case n.Style == yaml.TaggedStyle && n.Tag != "!!str":
		return n.Value
	case n.Style != 0 || n.Value == "-" || strings.HasSuffix(n.Value, ":") || strings.Contains(n.Value, "\n"):
		return strconv.Quote(n.Value)
	}
	return n.Value
}
