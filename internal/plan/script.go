package plan

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Script writes the plan as shell commands for a person to read or paste. The
// placeholders become shell variables. Nothing ever executes this text.
func (p *Plan) Script() string {
	var b strings.Builder
	if p.Member != nil {
		b.WriteString(p.Member.mountsScript())
	}
	for _, d := range p.Downloads {
		fmt.Fprintln(&b, CommandLine(d.Argv(d.Dir)))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Files)) {
		if dir := path.Dir(name); dir != "." {
			fmt.Fprintln(&b, "mkdir -p", quote(ResultDir+"/"+dir))
		}
		fmt.Fprintf(&b, "printf %%s %s > %s\n", quote(p.Files[name]), quote(ResultDir+"/"+name))
	}
	for _, step := range p.Prepare {
		b.WriteString(step.script())
	}
	if s := p.Workload.Script; s != nil {
		b.WriteString(Process{Env: s.Env, Argv: []string{"bash", s.Candidates[0]}}.script())
		return b.String()
	}
	if p.Member != nil {
		b.WriteString(p.Member.script())
	} else {
		for _, process := range p.Processes() {
			b.WriteString("\n" + process.script())
		}
	}
	if client := p.Workload.Client; client != nil {
		b.WriteString("\n" + client.script())
	}
	if p.Eval != nil {
		b.WriteString("\n" + p.Eval.script())
	}
	return b.String()
}

func (s Step) script() string {
	var commands []string
	if s.Dir != "" {
		commands = []string{"mkdir -p " + quote(s.Dir), "cd " + quote(s.Dir)}
	}
	for _, argv := range s.Commands {
		commands = append(commands, CommandLine(argv))
	}
	line := strings.Join(commands, " && ")
	if s.Dir != "" || s.Unless != nil {
		line = "(" + line + ")"
	}
	if s.Unless != nil {
		line = CommandLine(s.Unless) + " || " + line
	}
	return line + "\n"
}

// Processes returns the sidecars and the server in the order that they start.
func (p *Plan) Processes() []Process {
	var before, after []Process
	for _, s := range p.Sidecars {
		if s.AfterServer {
			after = append(after, s)
		} else {
			before = append(before, s)
		}
	}
	return slices.Concat(before, []Process{p.Server}, after)
}

// Argv returns the command that downloads the repository into dir.
func (d Download) Argv(dir string) []string {
	argv := []string{"hf", "download", Literal(d.Repo), "--repo-type", d.Type}
	if dir != "" {
		argv = append(argv, "--local-dir", dir)
	}
	return argv
}

func (p Process) script() string {
	lines := []string{"env"}
	for _, name := range p.Unset {
		lines[0] += " " + unsetOptions(name)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		lines = append(lines, name+"="+quote(p.Env[name]))
	}
	for i, arg := range p.Argv {
		if i == 0 || strings.HasPrefix(arg, "--") {
			lines = append(lines, quote(arg))
		} else {
			lines[len(lines)-1] += " " + quote(arg)
		}
	}
	return strings.Join(lines, " \\\n  ") + " &\n"
}

// unsetOptions returns the options of env for one entry of a process's Unset.
func unsetOptions(entry string) string {
	if !IsPrefixPattern(entry) {
		return "-u " + quote(entry)
	}
	prefix := strings.TrimSuffix(entry, "*")
	return fmt.Sprintf(`$(env | sed -n 's/^\(%s[A-Za-z0-9_]*\)=.*/-u \1/p')`, prefix)
}

// CommandLine quotes an argument list for a POSIX shell.
func CommandLine(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = quote(arg)
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// quote writes a word for a shell, with its placeholders as the shell's variables.
func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	// NUL cannot occur in an argument, so it can mark where the variables go.
	marked, _ := Expand(word, func(p string) (string, error) { return "\x00" + p + "\x00", nil })
	var b strings.Builder
	for i, part := range strings.Split(strings.ReplaceAll(marked, `\u0000`, "\x00"), "\x00") {
		switch {
		case i%2 == 1:
			b.WriteString(`"` + part + `"`)
		case plainWord.MatchString(part):
			b.WriteString(part)
		case part != "" || word == "":
			b.WriteString("'" + strings.ReplaceAll(part, "'", `'\''`) + "'")
		}
	}
	return b.String()
}
