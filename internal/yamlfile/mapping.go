package yamlfile

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// A Source embedded in a struct remembers where the struct and its fields
// were written, for checks that come after decoding.
type Source struct {
	Pos Pos
	// Broken says that a problem inside has been reported already, so further
	// checks would only repeat it.
	Broken bool
	fields map[string]Pos
}

// Has reports whether the field was written.
func (s *Source) Has(field string) bool {
	_, ok := s.fields[field]
	return ok
}

// At returns the position of a field, or of the struct if it is absent.
func (s *Source) At(field string) Pos {
	if pos, ok := s.fields[field]; ok {
		return pos
	}
	return s.Pos
}

func (s *Source) setSource(v Source) { *s = v }

// A Map is a mapping that keeps the file's order.
type Map[V any] []Entry[V]

// An Entry is one key of a Map.
type Entry[V any] struct {
	Key   string
	Pos   Pos
	Value V
}

// DecodeYAML implements Unmarshaler.
func (m *Map[V]) DecodeYAML(d *Decoder, n *yaml.Node) {
	for _, p := range d.pairs(n) {
		if d.gaveUp() {
			return
		}
		e := Entry[V]{Key: p.key.Value, Pos: d.Pos(p.key)}
		d.Value(p.value, &e.Value)
		*m = append(*m, e)
	}
}

// Get returns the value of a key.
func (m Map[V]) Get(key string) (value V, ok bool) {
	for i := range m {
		if m[i].Key == key {
			return m[i].Value, true
		}
	}
	return value, false
}

// Keys returns the keys in file order.
func (m Map[V]) Keys() []string {
	keys := make([]string, len(m))
	for i := range m {
		keys[i] = m[i].Key
	}
	return keys
}

type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's entries with its merge keys applied. Inherited entries come first.
func (d *Decoder) pairs(n *yaml.Node) []pair {
	if !d.expect(n, n.Kind == yaml.MappingNode, "a mapping") {
		return nil
	}
	own := make([]pair, 0, len(n.Content)/2)
	var inherited []pair
	lines := make(map[string]int, len(n.Content)/2) // where each key was seen
	for entry := range slices.Chunk(n.Content, 2) {
		key := resolve(entry[0])
		value := resolve(entry[1])
		firstLine, repeated := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode || strings.ContainsRune(key.Value, 0):
			d.Errorf(key, "expected a plain key, found %s", describe(key))
		case repeated:
			d.Errorf(key, "duplicate key %q; it is first set on line %d", key.Value, firstLine)
		case key.ShortTag() == "!!merge":
			inherited = d.mergedPairs(value)
		default:
			own = append(own, pair{key, value})
		}
		lines[key.Value] = key.Line
	}
	if inherited == nil {
		return own
	}
	var kept []pair
	for _, p := range inherited {
		if _, overridden := lines[p.key.Value]; !overridden {
			lines[p.key.Value] = p.key.Line
			kept = append(kept, p)
		}
	}
	return append(kept, own...)
}

// mergedPairs returns the entries that a merge key brings in, from one mapping or from a list of them.
func (d *Decoder) mergedPairs(value *yaml.Node) []pair {
	if value.Kind != yaml.SequenceNode {
		return d.pairs(value)
	}
	var all []pair
	for _, item := range value.Content {
		all = append(all, d.pairs(resolve(item))...)
	}
	return all
}

// Fields decodes a mapping into the struct that ptr points to, bypassing its
// DecodeYAML method.
func (d *Decoder) Fields(n *yaml.Node, ptr any) { d.decodeStruct(n, reflect.ValueOf(ptr).Elem()) }

func (d *Decoder) decodeStruct(n *yaml.Node, v reflect.Value) {
	layout := layoutOf(v.Type())
	failuresBefore := d.failures
	source := Source{Pos: d.Pos(n), fields: map[string]Pos{}}
	var misspelt []string // a required field among these is not also reported as missing
	for _, p := range d.pairs(n) {
		name := p.key.Value
		i := slices.Index(layout.names, name)
		switch {
		case d.gaveUp():
		case i < 0:
			d.unknownField(p.key, layout.names)
			misspelt = append(misspelt, closest(name, layout.names))
		case !isNull(p.value):
			source.fields[name] = d.Pos(p.key)
			d.decode(p.value, v.FieldByIndex(layout.indexes[i]))
		}
	}
	for _, name := range layout.required {
		missing := n.Kind == yaml.MappingNode && !source.Has(name) && !slices.Contains(misspelt, name)
		if missing && !d.gaveUp() {
			d.Errorf(n, "missing field %q", name)
		}
	}
	source.Broken = d.failures > failuresBefore || d.gaveUp()
	setSource(v, source)
}

// setSource fills in the Source of a struct that embeds one.
func setSource(v reflect.Value, source Source) {
	if s, ok := reflect.TypeAssert[interface{ setSource(Source) }](v.Addr()); ok {
		s.setSource(source)
	}
}

func (d *Decoder) unknownField(key *yaml.Node, known []string) {
	hint := Suggest(key.Value, known)
	if hint == "" {
		hint = "; the fields here are " + strings.Join(known, ", ")
	}
	d.Errorf(key, "unknown field %q%s", key.Value, hint)
}

// A layout is what a struct type's tags say.
type layout struct {
	names    []string
	indexes  [][]int // of the field with each name
	required []string
}

var layouts sync.Map // reflect.Type to *layout

func layoutOf(t reflect.Type) *layout {
	if l, ok := layouts.Load(t); ok {
		return l.(*layout)
	}
	l := new(layout)
	for _, f := range reflect.VisibleFields(t) {
		name, option, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		if name == "" {
			continue
		}
		l.names = append(l.names, name)
		l.indexes = append(l.indexes, f.Index)
		if option == "required" {
			l.required = append(l.required, name)
		}
	}
	layouts.Store(t, l)
	return l
}
