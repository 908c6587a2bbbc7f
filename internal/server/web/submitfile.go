package web

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// pastedSweepName is what problems call a sweep file that was pasted.
const pastedSweepName = "sweep.yaml"

// A scalar is the text of a value, which is empty for a list or a mapping.
type scalar string

// DecodeYAML implements yamlfile.Unmarshaler.
func (s *scalar) DecodeYAML(_ *yamlfile.Decoder, n *yaml.Node) { *s = scalar(n.Value) }

// topLevel returns the outermost keys of a file, or none if it cannot be parsed.
func topLevel(file yamlfile.File) yamlfile.Map[scalar] {
	keys, _ := yamlfile.Decode[yamlfile.Map[scalar]](file) // the file's own reader reports its mistakes
	return keys
}

// sweepFileKey finds the keys of a sweep file in a text that cannot be parsed.
var sweepFileKey = regexp.MustCompile(`(?m)^(servers|loads):|"(servers|loads)"\s*:`)

// isSweepFile tells a sweep file from a master file.
func isSweepFile(file yamlfile.File) bool {
	keys := topLevel(file)
	_, servers := keys.Get("servers")
	_, loads := keys.Get("loads")
	return servers || loads || keys == nil && sweepFileKey.MatchString(file.Content)
}

// NameOf labels one of the form's files with what it is read as.
func (*submitView) NameOf(file yamlfile.File) string {
	switch {
	case strings.TrimSpace(file.Content) == "":
		return "Sweep file or master file"
	case isSweepFile(file):
		return "Sweep file: " + named(file).Name
	}
	return "Master file: " + file.Name
}

// named returns a sweep file with a name that suits one, if it was pasted.
func named(file yamlfile.File) yamlfile.File {
	if file.Name == pastedName {
		file.Name = pastedSweepName
	}
	return file
}

// useSweepFile makes a request one of a sweep file, and reports the keys that only the CLI can act on.
func useSweepFile(req *request.Request, file yamlfile.File, problems *yamlfile.Problems) {
	file = named(file)
	req.SweepFile = &request.SweepFile{File: file}
	req.Masters, req.Runners = nil, yamlfile.File{}
	for _, entry := range topLevel(file) {
		switch entry.Key {
		case "idempotency-key":
			req.Key = string(entry.Value)
		case "schedule", "cron", "zone", "dry-run":
			problems.Addf(entry.Pos, "this form queues a sweep now; take %s out, or use orchestrator submit -f", entry.Key)
		}
	}
}
