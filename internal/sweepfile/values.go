package sweepfile

import (
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/yamlfile"
)

// A list is written as a list, or as its one value.
type list[T any] []T

// DecodeYAML implements yamlfile.Unmarshaler.
func (l *list[T]) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	switch {
	case n.Kind != yaml.SequenceNode:
		*l = make(list[T], 1)
		d.Value(n, &(*l)[0])
	case len(n.Content) == 0:
		d.Errorf(n, "the list is empty")
	default:
		d.Value(n, (*[]T)(l))
	}
}

// seconds are written as a number, or as a duration such as 5m.
type seconds int

const longestDuration = 7 * 24 * time.Hour

// DecodeYAML implements yamlfile.Unmarshaler.
func (s *seconds) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	text := strings.ReplaceAll(n.Value, " ", "")
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < time.Second || parsed > longestDuration || parsed%time.Second != 0 {
		d.Errorf(n, "expected whole seconds from 1s to 168h, such as 90s or 5m, found %.40q", n.Value)
	}
	*s = seconds(parsed / time.Second)
}

// These bound the texts that are copied into every job.
const (
	maxNameBytes      = 100
	maxReferenceBytes = 500
)

func checkName(problems *yamlfile.Problems, pos yamlfile.Pos, name string) {
	if name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) {
		problems.Addf(pos, "a name is one line of 1 to %d bytes", maxNameBytes)
	}
}

// checkReference checks a field that names something, such as a model or an image.
func checkReference(problems *yamlfile.Problems, source *yamlfile.Source, field, text string) {
	if len(text) > maxReferenceBytes || strings.ContainsFunc(text, unicode.IsControl) {
		problems.Addf(source.At(field), "%s is one line of at most %d bytes", field, maxReferenceBytes)
	}
}

// refuse reports each of some fields that is written, with the reason why it cannot be.
func refuse(problems *yamlfile.Problems, source *yamlfile.Source, reason string, fields ...string) {
	for _, field := range fields {
		if source.Has(field) {
			problems.Addf(source.At(field), "%s %s", field, reason)
		}
	}
}
