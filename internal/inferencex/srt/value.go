package srt

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/launch"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// A value is any YAML, read as PyYAML reads it and printed as Python prints it, because that is
// how srt-slurm turns a recipe into a command. The zero value is null.
type value struct {
	node *yaml.Node
}

// DecodeYAML implements yamlfile.Unmarshaler.
func (v *value) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	if strings.ContainsRune(n.Value, 0) {
		d.Errorf(n, "a value cannot hold a NUL character")
	}
	v.node = n
}

func text(s string) value {
	return value{&yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: s}}
}

// The plain scalars that are not text in YAML 1.1. Unlike in YAML 1.2, "on" is true and "1e-3" is text.
var (
	nullWord  = regexp.MustCompile(`^(|~|null|Null|NULL)$`)
	trueWord  = regexp.MustCompile(`^(true|True|TRUE|yes|Yes|YES|on|On|ON)$`)
	falseWord = regexp.MustCompile(`^(false|False|FALSE|no|No|NO|off|Off|OFF)$`)
	intWord   = regexp.MustCompile(`^[-+]?(0b[01_]+|0[0-7_]*|[1-9][0-9_]*|0x[0-9a-fA-F_]+)$`)
	floatWord = regexp.MustCompile(`^([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?$`)
)

func (v value) isPlain(word *regexp.Regexp) bool {
	return v.node != nil && v.node.Kind == yaml.ScalarNode && v.node.Style == 0 && word.MatchString(v.node.Value)
}

func (v value) isNull() bool    { return v.node == nil || v.isPlain(nullWord) }
func (v value) isTrue() bool    { return v.isPlain(trueWord) }
func (v value) isFalse() bool   { return v.isPlain(falseWord) }
func (v value) isList() bool    { return v.node != nil && v.node.Kind == yaml.SequenceNode }
func (v value) isMapping() bool { return v.node != nil && v.node.Kind == yaml.MappingNode }

// get returns the value of a key of a mapping, or null.
func (v value) get(key string) value { return value{yamlfile.Lookup(v.node, key)} }

// number returns the value as Python prints it, if it is a number.
func (v value) number() (string, bool) {
	switch {
	case v.isPlain(intWord):
		n, ok := new(big.Int).SetString(strings.ReplaceAll(v.node.Value, "_", ""), 0)
		return n.String(), ok
	case v.isPlain(floatWord):
		f, err := strconv.ParseFloat(strings.ReplaceAll(v.node.Value, "_", ""), 64)
		return pythonFloat(f), err == nil
	}
	return "", false
}

func pythonFloat(f float64) string {
	if size := math.Abs(f); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	digits := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return digits
}

// String prints a scalar as Python's str does.
func (v value) String() string {
	if number, ok := v.number(); ok {
		return number
	}
	switch {
	case v.isNull():
		return "None"
	case v.isTrue():
		return "True"
	case v.isFalse():
		return "False"
	}
	return v.node.Value
}

// json prints the value as Python's json.dumps does.
func (v value) json() string {
	if number, ok := v.number(); ok {
		return number
	}
	switch {
	case v.isNull():
		return "null"
	case v.isTrue():
		return "true"
	case v.isFalse():
		return "false"
	case v.isMapping():
		return v.object().String()
	case v.isList():
		items := make([]string, len(v.node.Content))
		for i, item := range v.node.Content {
			items[i] = value{item}.json()
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	return launch.Quote(plan.Literal(v.node.Value))
}

// object returns a mapping as JSON. It is empty, but not nil, for any other value.
func (v value) object() launch.Object {
	object := launch.Object{}
	if v.isMapping() {
		for pair := range slices.Chunk(v.node.Content, 2) {
			object = append(object, launch.Field{Key: plan.Literal(pair[0].Value), Value: value{pair[1]}.json()})
		}
	}
	return object
}

// words returns the arguments that follow a flag with this value, and whether the flag is given at all.
func (v value) words() (words []string, given bool, err error) {
	switch {
	case v.isNull() || v.isFalse():
		return nil, false, nil
	case v.isTrue():
		return nil, true, nil
	}
	items := []*yaml.Node{v.node}
	if v.isList() {
		items = v.node.Content
	}
	for _, item := range items {
		if item.Kind != yaml.ScalarNode {
			return nil, false, errors.New("srt-slurm would pass it in Python's notation; write it as JSON, in quotes")
		}
		words = append(words, plan.Literal(value{item}.String()))
	}
	return words, true, nil
}

// settings are an engine's settings, or a frontend's, in the order of the file.
type settings yamlfile.Map[value]

// DecodeYAML implements yamlfile.Unmarshaler.
func (s *settings) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	d.Value(n, (*yamlfile.Map[value])(s))
}

// find returns the entry of a flag, whether its key is written with dashes or with underscores.
func (s settings) find(flag string) *yamlfile.Entry[value] {
	for i := range s {
		if strings.ReplaceAll(s[i].Key, "_", "-") == flag {
			return &s[i]
		}
	}
	return nil
}

func (s *settings) set(flag string, v value) {
	if entry := s.find(flag); entry != nil {
		entry.Value = v
		return
	}
	*s = append(*s, yamlfile.Entry[value]{Key: flag, Value: v})
}

// mapping returns the settings as one value.
func (s settings) mapping() value {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, entry := range s {
		node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: entry.Key}, entry.Value.node)
	}
	return value{node}
}

// concurrencies is a list of numbers, or a text such as 4x8x16.
type concurrencies []int

// DecodeYAML implements yamlfile.Unmarshaler.
func (c *concurrencies) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	if n.Kind != yaml.ScalarNode {
		d.Value(n, (*[]int)(c))
	} else {
		for part := range strings.SplitSeq(n.Value, "x") {
			conc, _ := strconv.Atoi(strings.TrimSpace(part)) // what is not a number is refused below, as 0
			*c = append(*c, conc)
		}
	}
	if len(*c) == 0 || slices.Min(*c) < 1 {
		d.Errorf(n, "expected concurrencies above 0, as a list or as in 4x8x16")
	}
}

// A rate is requests a second, where 0 means no limit.
type rate float64

// DecodeYAML implements yamlfile.Unmarshaler.
func (r *rate) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	perSecond, err := strconv.ParseFloat(n.Value, 64)
	switch {
	case err != nil || perSecond < 0 || math.IsNaN(perSecond):
		d.Errorf(n, "expected a number of requests a second, or inf")
	case !math.IsInf(perSecond, 1):
		*r = rate(perSecond)
	}
}

// environment returns variables as a plan holds them.
func environment(variables yamlfile.Map[string], problems *yamlfile.Problems) map[string]string {
	env := make(map[string]string, len(variables))
	for _, v := range variables {
		if !launch.IsVariableName(v.Key) {
			problems.Addf(v.Pos, "%q is not the name of an environment variable", v.Key)
		}
		env[v.Key] = plan.Literal(v.Value)
	}
	return env
}
