package job

import (
	"encoding/json"
	"fmt"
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

// ArmLabel names what sets the job's arm apart within its config, as in "tp8 max-num-seqs=8".
func (j *Job) ArmLabel() string { return armLabel(j.Point, j.Variant) }

// ArmLabel names what sets the result's arm apart within its config, as in "tp8 max-num-seqs=8".
func (r *Result) ArmLabel() string { return armLabel(r.Point, r.Variant) }

func armLabel(p Point, v Variant) string { return strings.TrimSpace(p.Shape() + " " + v.String()) }

// Ladder is the same for the jobs of a sweep that differ only in concurrency. Unlike
// Arm, it stays the same where a recipe has other files or settings for a higher one.
func (j *Job) Ladder() string { return ladder(j.Config, j.Point, j.Variant) }

// Ladder is the same for the results of a sweep that differ only in concurrency.
func (r *Result) Ladder() string { return ladder(r.Config, r.Point, r.Variant) }

func ladder(config string, p Point, v Variant) string {
	p.Conc = 0
	p.MaxConc = 0
	p.RunEval = false
	point, _ := json.Marshal(p) // plain data always marshals
	return fmt.Sprintf("%q %s %q", config, point, v.String())
}
