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

// Diff compares two launches, given the plans of their hosts, flag by flag, and the keys of JSON values one by one.
func Diff(from, to []*Plan) []Change {
	before := settingsOf(from)
	after := settingsOf(to)
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	changes := []Change{}
	for _, name := range slices.Compact(names) {
		if before[name] != after[name] {
			changes = append(changes, Change{Setting: name, From: before[name], To: after[name]})
		}
	}
	return changes
}

func settingsOf(members []*Plan) settings {
	all := settings{}
	for _, p := range members {
		maps.Copy(all, p.settings())
	}
	return all
}

func (p *Plan) settings() settings {
	all := settings{"image": p.Point.Image}
	for _, process := range p.Member.Processes {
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
	if p.IsFollower() {
		return all
	}
	workload := p.Workload
	workload.Telemetry = nil // it follows from the engine, and changes nothing that runs
	all.add("workload", asJSON(workload))
	if p.Eval != nil {
		all.add("eval", asJSON(p.Eval))
	}
	return all
}

func asJSON[T any](v T) string {
	encoded, _ := json.Marshal(v) // a plan is plain data
	return string(encoded)
}

// settings is a plan or a command line, flattened to one text for each name.
type settings map[string]string

// add appends a value to a name's text. Each key of a JSON object gets a dotted name of its own.
func (s settings) add(name, value string) {
	var object map[string]json.RawMessage
	err := json.Unmarshal([]byte(value), &object)
	if err != nil || len(object) == 0 {
		s[name] = strings.TrimSpace(s[name] + " " + value)
		return
	}
	for key, inner := range object {
		s.add(name+"."+key, string(inner))
	}
}

// Flags flattens a command line. What precedes the flags is named "command",
// and the keys of a JSON value become dotted flags.
func Flags(argv []string) map[string]string {
	flags := settings{}
	name := "command" // what the next word that is no flag belongs to
	for i, arg := range argv {
		flag, value, joined := strings.Cut(arg, "=")
		switch {
		case arg == "":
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
