package plan

import (
	"regexp"

	"gpusweep/internal/tree"
)

// DefaultMount is where InferenceX's launchers show a script its checkout.
const DefaultMount = "/workspace"

// usesDefaultMount matches /workspace as a path to use, and not as a variable's default or in a comparison.
var usesDefaultMount = regexp.MustCompile(`(?:[^=!\s]\s+|\w=|>|^)\s*["']?` + DefaultMount + `(?:[/\s"';]|$)`)

// NeedsDefaultMount reports whether the text of a script works only with its checkout at /workspace.
func NeedsDefaultMount(script string) bool {
	return usesDefaultMount.MatchString(tree.WithoutComments(script))
}
