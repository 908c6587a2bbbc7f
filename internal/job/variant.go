package job

import (
	"strings"
)

// The names that a grid can vary, besides the server's flags.
const (
	VariedImage = "image"
	VariedConc  = "conc"
	// VariedEnvPrefix comes before the name of an environment variable.
	VariedEnvPrefix = "env."
)

// A VariedValue is the value that one job has for something that its sweep varies.
type VariedValue struct {
	Name  string `json:"name" doc:"A flag of the server, env.NAME or image"`
	Value string `json:"value" doc:"The value that the job ran with"`
}

// A Variant is one cell of a grid: a value for each thing that varies. Concurrency is in the point instead.
type Variant []VariedValue

// String labels the variant, as in "max-num-seqs=8 env.X=1". It is empty for a sweep that varies nothing.
func (v Variant) String() string {
	settings := make([]string, len(v))
	for i, varied := range v {
		settings[i] = varied.Name + "=" + varied.Value
	}
	return strings.Join(settings, " ")
}

// Value returns the variant's value for a name, or "".
func (v Variant) Value(name string) string {
	for _, varied := range v {
		if varied.Name == name {
			return varied.Value
		}
	}
	return ""
}
