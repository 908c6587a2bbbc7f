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

// matchFields are the fields of a match, or what a point has in their place. The image is last.
type matchFields [7]string

const imageField = 6

func (m *match) fields() matchFields {
	return matchFields{m.ModelPrefix, m.Precision, m.GPU, m.Framework, m.Scenario, m.SpecDecoding, m.Image}
}

func fieldsOf(p job.Point) matchFields {
	return matchFields{p.ModelPrefix, p.Precision, p.GPUType(), p.Framework, string(p.Scenario), p.SpecDecoding, p.Image}
}

// specificity counts the fields that a point matches, or is 0 if any differs.
func (m *match) specificity(point *matchFields) int {
	if m == nil {
		return 0
	}
	matched := 0
	for i, want := range m.fields() {
		switch want {
		case "":
		case point[i]:
			matched++
		default:
			return 0
		}
	}
	return matched
}

// differsInImageFrom reports whether a point of another recipe could become this one's by a change of its image.
func (r *Recipe) differsInImageFrom(other *Recipe) bool {
	if r.file.Match == nil || other.file.Match == nil || r.file.Match.Image == other.file.Match.Image {
		return false
	}
	own, others := r.file.Match.fields(), other.file.Match.fields()
	for i := range imageField {
		if own[i] != "" && others[i] != "" && own[i] != others[i] {
			return false
		}
	}
	return true
}

// Choose returns the most specific recipe that matches a point. A tie is an error.
func (l *Library) Choose(p job.Point) (*Recipe, error) {
	point := fieldsOf(p)
	var best []*Recipe
	highest := 1
	for _, r := range l.recipes {
		if r.HasRoles() != p.Multinode() {
			continue
		}
		specificity := r.file.Match.specificity(&point)
		if specificity > highest {
			highest = specificity
			best = nil
		}
		if specificity == highest {
			best = append(best, r)
		}
	}
	switch len(best) {
	case 0:
		return nil, fmt.Errorf("no recipe matches model-prefix %s, precision %s, gpu %s, framework %s, scenario %s, "+
			"spec-decoding %s; write one, or run InferenceX's own script with --recipe script",
			p.ModelPrefix, p.Precision, p.GPUType(), p.Framework, p.Scenario, p.SpecDecoding)
	case 1:
		return best[0].ready()
	}
	var tied []string
	for _, r := range best {
		tied = append(tied, r.Name)
	}
	return nil, fmt.Errorf("recipes %s match equally well; add a field to the match of the one that should win",
		strings.Join(tied, " and "))
}
