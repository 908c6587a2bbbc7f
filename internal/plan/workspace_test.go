package plan

import "testing"

func TestNeedsDefaultMount(t *testing.T) {
	for script, want := range map[string]bool{
		"SERVER_LOG=/workspace/server.log":            true,
		`bench --result-dir "/workspace"`:             true,
		"bench \\\n  --result-dir /workspace/ \\\n":   true,
		"serve >/workspace/server.log":                true,
		"cd /workspace":                               true,
		"# The image installs under /workspace.\nrun": false,
		`dir="${DIR:-/workspace}"`:                    false,
		`if [[ "$DIR" != /workspace ]]; then`:         false,
		`if [[ "$DIR" == /workspace/* ]]; then`:       false,
		`rest="${DIR#/workspace/}"`:                   false,
		"cd /sgl-workspace/sglang":                    false,
		"cd /workspaces":                              false,
	} {
		if got := NeedsDefaultMount(script); got != want {
			t.Errorf("%q: got %t", script, got)
		}
	}
}
