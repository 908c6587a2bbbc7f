package launch

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// An Object is a JSON object that keeps the order of its keys, so that a command comes out as
// InferenceX's tools write it.
type Object []Field

// A Field is one key of an Object. Its Value is JSON.
type Field struct {
	Key, Value string
}

// ParseObject reads a JSON object.
func ParseObject(text string) (Object, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(text)); err != nil {
		return nil, err
	}
	if compact.Bytes()[0] != '{' {
		return nil, errors.New("it is not a JSON object")
	}
	var object Object
	for key, value := range gjson.ParseBytes(compact.Bytes()).ForEach {
		object = object.With(key.String(), value.Raw)
	}
	return object, nil
}

// Get returns the JSON value of a key, or "".
func (o Object) Get(key string) string {
	if i := o.index(key); i >= 0 {
		return o[i].Value
	}
	return ""
}

// With returns a copy of the object with a key set to a JSON value. A key that exists keeps its place.
func (o Object) With(key, value string) Object {
	o = slices.Clone(o)
	if i := o.index(key); i >= 0 {
		o[i].Value = value
		return o
	}
	return append(o, Field{key, value})
}

// Without returns a copy of the object without some keys.
func (o Object) Without(keys ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(f Field) bool { return slices.Contains(keys, f.Key) })
}

func (o Object) index(key string) int {
	return slices.IndexFunc(o, func(f Field) bool { return f.Key == key })
}

// Compact writes the object with no spaces.
func (o Object) Compact() string { return o.write(":", ",") }

// String writes the object as Python's json.dumps does.
func (o Object) String() string { return o.write(": ", ", ") }

func (o Object) write(colon, comma string) string {
	fields := make([]string, len(o))
	for i, f := range o {
		fields[i] = Quote(f.Key) + colon + f.Value
	}
	return "{" + strings.Join(fields, comma) + "}"
}

// Quote writes a text as a JSON string.
func Quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always marshals
	return string(quoted)
}
