package yamlfile

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Decode reads a file that stands alone into a T, as Document.Decode does.
func Decode[T any](f File) (T, Problems) {
	var v T
	problems := new(Reader).Decode(f, &v)
	return v, problems
}

// Decode fills what ptr points to. Struct fields are named by their yaml tags,
// which may end in ",required". A null counts as absent.
func (doc *Document) Decode(ptr any) Problems {
	d := &Decoder{file: doc.file}
	d.Value(doc.root, ptr)
	return d.problems
}

// maxFailures is where a decoder gives up. Aliases can repeat one mistake a million times.
const maxFailures = 10_000

// A Decoder fills Go values from the nodes of one file.
type Decoder struct {
	file     string
	problems Problems
	failures int // unlike problems, counts repeats
}

func (d *Decoder) gaveUp() bool { return d.failures >= maxFailures }

// An Unmarshaler decodes itself. The node is never an alias.
type Unmarshaler interface {
	DecodeYAML(d *Decoder, n *yaml.Node)
}

// Pos returns where a node is written.
func (d *Decoder) Pos(n *yaml.Node) Pos { return Pos{d.file, n.Line, n.Column} }

// Errorf records a problem with a node.
func (d *Decoder) Errorf(n *yaml.Node, format string, args ...any) {
	d.failures++
	d.problems.Addf(d.Pos(n), format, args...)
}

// Value decodes a node into what ptr points to.
func (d *Decoder) Value(n *yaml.Node, ptr any) { d.decode(n, reflect.ValueOf(ptr).Elem()) }

func (d *Decoder) decode(n *yaml.Node, v reflect.Value) {
	if d.gaveUp() {
		setSource(v, Source{Pos: d.Pos(n), Broken: true}) // or later checks would report its fields as missing
		return
	}
	n = resolve(n)
	if u, ok := reflect.TypeAssert[Unmarshaler](v.Addr()); ok {
		u.DecodeYAML(d, n)
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, v.Elem())
	case reflect.Struct:
		d.decodeStruct(n, v)
	case reflect.Slice:
		if !d.expect(n, n.Kind == yaml.SequenceNode, "a list") {
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
		for i, item := range n.Content {
			d.decode(item, v.Index(i))
		}
	default:
		d.decodeScalar(n, v)
	}
}

// A leading zero is refused: YAML 1.1 reads it as octal and people do not.
var wholeNumber = regexp.MustCompile(`^[-+]?(0|[1-9][0-9_]*)$`)

func (d *Decoder) decodeScalar(n *yaml.Node, v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		t, err := time.ParseDuration(n.Value)
		if d.expect(n, err == nil && t > 0, "a duration such as 90s or 2h") {
			v.SetInt(int64(t))
		}
	case v.Kind() == reflect.String:
		if d.expect(n, n.Kind == yaml.ScalarNode && !isNull(n) && !strings.ContainsRune(n.Value, 0), "text") {
			v.SetString(n.Value)
		}
	case v.Kind() == reflect.Bool:
		switch strings.ToLower(n.Value) {
		case "true", "yes", "on":
			v.SetBool(true)
		case "false", "no", "off":
			v.SetBool(false)
		default:
			d.expect(n, false, "true or false")
		}
	case v.CanInt():
		i, err := strconv.ParseInt(withoutSeparators(n.Value), 10, 32)
		if d.expect(n, err == nil && wholeNumber.MatchString(n.Value), "a whole number below 2^31, without a leading zero") {
			v.SetInt(i)
		}
	case v.CanFloat():
		f, err := strconv.ParseFloat(withoutSeparators(n.Value), 64)
		if d.expect(n, err == nil && !math.IsNaN(f) && !math.IsInf(f, 0), "a number") {
			v.SetFloat(f)
		}
	default:
		panic("yamlfile: cannot decode into " + v.Type().String())
	}
}

// withoutSeparators turns 2_964_436 into 2964436.
func withoutSeparators(number string) string { return strings.ReplaceAll(number, "_", "") }

// expect records a problem unless ok, and returns ok.
func (d *Decoder) expect(n *yaml.Node, ok bool, want string) bool {
	if !ok {
		d.Errorf(n, "expected %s, found %s", want, describe(n))
	}
	return ok
}

func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "nothing"
	}
	return fmt.Sprintf("%.60q", n.Value)
}
