package plan

import (
	"cmp"
	"regexp"
)

// DefaultMount is where InferenceX's launchers show a script its checkout.
const DefaultMount = "/workspace"

// A ScriptRun is a script of an InferenceX checkout, and the environment that its workflow would set.
type ScriptRun struct {
	Candidates   []string          `json:"candidates" doc:"Paths in the checkout. The first that exists is run"`
	Env          map[string]string `json:"env" doc:"The environment that the script's workflow would set"`
	Result       string            `json:"result" doc:"The file that the script writes"`
	Timeout      Seconds           `json:"timeout_s" doc:"Seconds after which the script fails the attempt"`
	ReadyTimeout Seconds           `json:"ready_timeout_s" doc:"Seconds that the script's server may take to come up"`
	Content      string            `json:"content,omitempty" doc:"Identifies all of the checkout that the script could read"`
	Mount        string            `json:"mount,omitempty" doc:"Where a container has the checkout, if not at /workspace"`
}

// MountPoint returns where a container has the checkout.
func (s *ScriptRun) MountPoint() string { return cmp.Or(s.Mount, DefaultMount) }

// usesDefaultMount matches /workspace as a path to use, and not as a variable's default or in a comparison.
var usesDefaultMount = regexp.MustCompile(`(?:[^=!\s]\s+|\w=|>|^)\s*["']?` + DefaultMount + `(?:[/\s"';]|$)`)

// NeedsDefaultMount reports whether the text of a script works only with its checkout at /workspace.
func NeedsDefaultMount(script string) bool {
	return usesDefaultMount.MatchString(commentLine.ReplaceAllString(script, ""))
}

var commentLine = regexp.MustCompile(`(?m)^[ \t]*#.*$`)
