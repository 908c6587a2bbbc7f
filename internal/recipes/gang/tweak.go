package gang

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/plan"
)

// Tweak applies a submission's own variables and flags to every worker. A flag's value is true for a
// switch, and false to remove the flag.
func (l *Launch) Tweak(env, flags map[string]string) error {
	for name := range env {
		if !IsVariableName(name) {
			return fmt.Errorf("%q is not the name of an environment variable", name)
		}
	}
	for i := range l.Processes {
		p := &l.Processes[i]
		if !p.Role.IsWorker() {
			continue
		}
		for name, value := range env {
			p.Env[name] = plan.Literal(value)
			p.Unset = slices.DeleteFunc(p.Unset, func(unset string) bool { return unset == name })
			delete(p.Prepend, name)
		}
		if len(p.Argv) == 0 {
			continue // an MPI follower runs what its leader sends
		}
		for _, name := range slices.Sorted(maps.Keys(flags)) {
			flag := name
			if !strings.HasPrefix(flag, "-") {
				flag = "--" + flag
			}
			p.Argv = setFlag(p.Argv, flag, flags[name])
		}
	}
	return nil
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// IsVariableName reports whether a text can name an environment variable.
func IsVariableName(text string) bool { return variableName.MatchString(text) }

func setFlag(argv []string, flag, value string) []string {
	argv = WithoutFlag(argv, flag)
	switch value {
	case "false":
		return argv
	case "true":
		return append(argv, plan.Literal(flag))
	}
	return append(argv, plan.Literal(flag), plan.Literal(value))
}

// WithoutFlag returns a command without a flag and its values, however often the flag is given.
func WithoutFlag(argv []string, flag string) []string {
	var kept []string
	dropping := false
	for _, arg := range argv {
		if isFlag(arg) {
			dropping = arg == flag || strings.HasPrefix(arg, flag+"=")
		}
		if !dropping {
			kept = append(kept, arg)
		}
	}
	return kept
}

// isFlag tells a flag from a value, which may be a negative number.
func isFlag(arg string) bool {
	_, err := strconv.ParseFloat(arg, 64)
	return strings.HasPrefix(arg, "-") && err != nil
}
