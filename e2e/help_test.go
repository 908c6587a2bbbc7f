package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var listedCommand = regexp.MustCompile(`(?m)^  ([a-z-]+) +[A-Z]`)

func TestEveryCommandHasAnExample(t *testing.T) {
	t.Parallel()
	queue := [][]string{{"orchestrator"}, {"agent"}}
	for i := 0; i < len(queue); i++ {
		words := queue[i]
		help := execute(t, command(words[0], append(words[1:], "--help")...)).wants(0).stdout
		if len(words) > 1 && !strings.Contains(help, "Examples:") {
			t.Errorf("%s has none", words)
		}
		for _, m := range listedCommand.FindAllStringSubmatch(help, -1) {
			if m[1] != "help" && m[1] != "completion" {
				queue = append(queue, slices.Concat(words, m[1:]))
			}
		}
	}
	if len(queue) < 30 {
		t.Errorf("found only %v", queue)
	}
}
