package recipes

import (
	"fmt"
	"strings"

	"gpusweep/internal/job"
)

// A match says which points a recipe is for. An absent field matches anything.
type match struct {
	ModelPrefix  string `yaml:"model-prefix"`
	Precision    string `yaml:"precision"`
	GPU          string `yaml:"gpu"`
	Framework    string `yaml:"framework,required"`
	Scenario     string `yaml:"scenario"`
	SpecDecoding string `yaml:"spec-decoding"`
	Image        string `yaml:"image"`
}

// specificity counts the fields that the point matches, or is 0 if any differs.
func (m *match) specificity(p job.Point) (n int) {
	if m == nil {
		return 0
	}
	for _, field := range [][2]string{
		{m.ModelPrefix, p.ModelPrefix}, {m.Precision, p.Precision}, {m.GPU, p.GPUType()}, {m.Framework, p.Framework},
		{m.Scenario, string(p.Scenario)}, {m.SpecDecoding, p.SpecDecoding}, {m.Image, p.Image},
	} {
		switch want, got := field[0], field[1]; want {
		case "":
		case got:
			n++
		default:
			return 0
		}
	}
	return n
}

// Choose returns the most specific recipe that matches a point. A tie is an error.
func (l *Library) Choose(p job.Point) (*Recipe, error) {
	var best *Recipe
	var tied []string
	top := 0
	for _, r := range l.recipes {
		switch n := r.file.Match.specificity(p); {
		case n > top:
			best, top, tied = r, n, []string{r.Name}
		case n == top:
			tied = append(tied, r.Name)
		}
	}
	switch {
	case best == nil:
		return nil, fmt.Errorf("no recipe matches model-prefix %s, precision %s, gpu %s, framework %s, scenario %s, spec-decoding %s; write one, or run InferenceX's own script with --recipe script",
			p.ModelPrefix, p.Precision, p.GPUType(), p.Framework, p.Scenario, p.SpecDecoding)
	case len(tied) > 1:
		return nil, fmt.Errorf("recipes %s match equally well; add a field to the match of the one that should win", strings.Join(tied, " and "))
	}
	return best, nil
}
