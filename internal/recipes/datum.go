package recipes

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
)

// A datum is an evaluated value, as JSON. nil stands for null, which leaves a
// flag, variable or key out.
type datum []byte

// toDatum returns nil for a value that JSON cannot hold, such as an infinity.
func toDatum[T any](v T) datum {
	// Nearly every value is one of these, and the JSON encoder would be most of a submission's time.
	switch v := any(v).(type) {
	case int:
		return strconv.AppendInt(nil, int64(v), 10)
	case bool:
		return strconv.AppendBool(nil, v)
	case string:
		return appendString(make(datum, 0, len(v)+2), v)
	}
	return encode(v)
}

func encode[T any](v T) datum {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil || encoded.String() == "null\n" {
		return nil
	}
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))
}

// appendString appends text as a JSON string.
func appendString(d datum, text string) datum {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return append(d, encode(text)...)
		}
	}
	d = append(d, '"')
	d = append(d, text...)
	return append(d, '"')
}

// String returns the datum as a command-line argument.
func (d datum) String() string {
	if len(d) == 0 || d[0] != '"' {
		return string(d)
	}
	if bytes.IndexByte(d, '\\') < 0 {
		return string(d[1 : len(d)-1])
	}
	var text string
	_ = json.Unmarshal(d, &text) // a datum is valid JSON
	return text
}

func (d datum) isObject() bool { return len(d) > 0 && d[0] == '{' }

// object returns the members of a JSON object in their order, and none for any other datum.
func (d datum) object() object {
	if !d.isObject() {
		return nil
	}
	// A datum is valid JSON, so decoding cannot fail.
	decoder := json.NewDecoder(bytes.NewReader(d))
	_, _ = decoder.Token() // the opening brace
	var members object
	for decoder.More() {
		key, _ := decoder.Token()
		var value json.RawMessage
		_ = decoder.Decode(&value)
		members = append(members, member{key.(string), datum(value)})
	}
	return members
}

// An object is a set of flags, variables, files or JSON keys, in the order first set.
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
	for i := range o {
		if o[i].key == key {
			return i
		}
	}
	return -1
}

// set adds or replaces a member. A nil value removes it.
func (o *object) set(key string, value datum) {
	i := o.index(key)
	switch {
	case i >= 0 && value == nil:
		*o = slices.Delete(*o, i, i+1)
	case i >= 0:
		(*o)[i].value = value
	case value != nil:
		*o = append(*o, member{key, value})
	}
}

// datum writes the object as JSON.
func (o object) datum() datum {
	size := len("{}")
	for _, m := range o {
		size += len(m.key) + len(m.value) + len(`"":,`)
	}
	d := append(make(datum, 0, size), '{')
	for i, m := range o {
		if i > 0 {
			d = append(d, ',')
		}
		d = appendString(d, m.key)
		d = append(d, ':')
		d = append(d, m.value...)
	}
	return append(d, '}')
}

// commandLine writes an object as flags after a command: true is a switch, and false is left out.
func commandLine(command []string, flags object) []string {
	argv := append(make([]string, 0, len(command)+2*len(flags)), command...)
	for _, flag := range flags {
		switch string(flag.value) {
		case "false":
		case "true":
			argv = append(argv, flag.key)
		default:
			argv = append(argv, flag.key, flag.value.String())
		}
	}
	return argv
}

// texts returns the object as environment variables or as files.
func (o object) texts() map[string]string {
	texts := make(map[string]string, len(o))
	for _, m := range o {
		texts[m.key] = m.value.String()
	}
	return texts
}

// isSet reports whether a flag would appear on the command line.
func (o object) isSet(flag string) bool {
	value := o.get(flag)
	return value != nil && string(value) != "false"
}
