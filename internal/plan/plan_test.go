package plan_test

import (
	"os/exec"
	"strings"
	"testing"

	"gpusweep/internal/plan"
	"gpusweep/internal/testrig"
)

// The runner and a shell given the printed command must pass the same argument.
func TestPlaceholders(t *testing.T) {
	values := map[string]string{plan.Port: "8000", plan.ModelsDir: "/my models"}
	for arg, want := range map[string]string{
		"":                                     "",
		"http://x:${PORT}/health":              "http://x:8000/health",
		`{"port":"${PORT}","url":"x:${PORT}"}`: `{"port":8000,"url":"x:8000"}`,
		`{"model":"${MODELS_DIR}/d"}`:          `{"model":"/my models/d"}`,
		plan.Literal("it's ${PORT} $${x} $y"):  "it's ${PORT} $${x} $y",
	} {
		got, err := plan.Expand(arg, func(name string) (string, error) { return values[name], nil })
		if err != nil || got != want {
			t.Errorf("Expand(%q) = %q, %v; want %q", arg, got, err, want)
		}
		line := plan.CommandLine([]string{"printf", "<%s>", arg})
		out, err := exec.Command("sh", "-c", "PORT=8000 MODELS_DIR='/my models'; "+line).Output()
		testrig.Check(t, err)
		if strings.TrimSpace(string(out)) != "<"+want+">" {
			t.Errorf("%s printed %s, want <%s>", line, out, want)
		}
	}
}
