package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Change is one setting that two plans differ in. An absent side is empty.
type Change struct {
	Setting string `json:"setting"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// Diff compares two plans flag by flag, and the keys of JSON values one by one.
func Diff(from, to *Plan) []Change {
	a, b, changes := from.settings(), to.settings(), []Change{}
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if a[name] != b[name] {
			changes = append(changes, Change{name, a[name], b[name]})
		}
	}
	return changes
}

func (p *Plan) settings() settings {
	all := settings{"image": p.Point.Image}
	for _, process := range p.Processes() {
		for name, value := range Flags(process.Argv) {
			all[process.Name+" "+name] = value
		}
		for _, name := range process.Unset {
			all[process.Name+" $"+name] = "(unset)"
		}
		for name, value := range process.Env {
			all[process.Name+" $"+name] = value
		}
	}
	for name, content := range p.Files {
		all.add(name, content)
	}
	for name, hash := range p.Patches {
		all["patches/"+name] = hash
	}
	for _, step := range p.Prepare {
		all[step.Name] = fmt.Sprint(step.Commands)
	}
	for _, d := range p.Downloads {
		all["download "+d.Repo] = d.Dir
	}
	workload, _ := json.Marshal(p.Workload) // plain data
	eval, _ := json.Marshal(p.Eval)
	all.add("workload", string(workload))
	all.add("eval", strings.TrimPrefix(string(eval), "null"))
	return all
}

type settings map[string]string

func (s settings) add(name, value string) {
	var object map[string]json.RawMessage
	if json.Unmarshal([]byte(value), &object) != nil || len(object) == 0 {
		s[name] = strings.TrimSpace(s[name] + " " + value)
	}
	for key, inner := range object {
		s.add(name+"."+key, string(inner))
	}
}

// Flags flattens a command line. What precedes the flags is named "command",
// and the keys of a JSON value become dotted flags.
func Flags(argv []string) map[string]string {
	flags, name := settings{}, "command"
	for i, arg := range argv {
		flag, value, joined := strings.Cut(arg, "=")
		switch {
		case !strings.HasPrefix(arg, "--") && arg == "":
			flags.add(name, `""`)
		case !strings.HasPrefix(arg, "--"):
			flags.add(name, arg)
		case joined:
			flags.add(flag, value)
		case i+1 == len(argv) || strings.HasPrefix(argv[i+1], "--"):
			flags[arg] = "(on)"
		default:
			name = arg
		}
	}
	return flags
}
