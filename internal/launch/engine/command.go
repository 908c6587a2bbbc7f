package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/shlex"
)

// A Command is a server's command line, with the engine that it starts.
type Command struct {
	*Engine
	// Args are what the engine is given.
	Args Args
	// InShell says that the engine is started by a shell's script, which passes no further arguments on.
	InShell bool
}

// Parse finds the engine in a command line. It is Other if no known one is there.
func Parse(argv []string) Command {
	if e, first := startedBy(argv); e != nil {
		return Command{Engine: e, Args: argv[first:]}
	}
	for i := 1; i < len(argv); i++ {
		isScript := isFlag(argv[i-1]) && !strings.HasPrefix(argv[i-1], "--") && strings.HasSuffix(argv[i-1], "c")
		if !isScript {
			continue
		}
		words, _ := shlex.Split(strings.ReplaceAll(argv[i], "\\\n", " ")) // what cannot be split starts no known engine
		if e, first := startedBy(words); e != nil {
			return inShell(e, words[first:], argv[i+1:])
		}
	}
	return Command{Engine: Other, Args: argv}
}

// inShell returns the command of an engine in a shell's script, given the words after its name and the shell's own.
func inShell(e *Engine, words, ofShell []string) Command {
	c := Command{Engine: e, InShell: true}
	for _, word := range words {
		switch {
		case word == "$@" && len(ofShell) > 0:
			c.Args = append(c.Args, ofShell[1:]...) // the first is the script's name
			c.InShell = false
		case slices.Contains([]string{"&", "&&", "|", "||", ";"}, word):
			return c
		case strings.HasSuffix(word, ";"):
			c.Args = append(c.Args, strings.TrimSuffix(word, ";"))
			return c
		default:
			c.Args = append(c.Args, word)
		}
	}
	return c
}

// SettingsFile returns the path of the file that the command takes further settings from, or "".
func (c Command) SettingsFile() string { return c.Setting(SettingsFile) }

// Setting returns the value that the command gives a setting, or "". Of several, the last wins.
func (c Command) Setting(setting Setting) (value string) {
	for f := range c.Args.flags() {
		if c.SettingOf(f.name) == setting {
			value = f.value
		}
	}
	return value
}

// Model returns the model that the command loads, and the name that it answers to. They are empty if it does not say.
func (c Command) Model() (model, servedAs string) {
	if c.Engine == Other {
		return "", ""
	}
	args := c.Args
	if len(args) > 0 && args[0] == "serve" {
		args = args[1:]
	}
	if len(args) > 0 && !isFlag(args[0]) {
		model = args[0]
	}
	for f := range args.flags() {
		switch {
		case c.SettingOf(f.name) != Model:
			// The model may follow a flag's value, as in: vllm serve --port 8000 org/name.
			if model == "" && f.end == f.start+3 && strings.Contains(args[f.end-1], "/") {
				model = args[f.end-1]
			}
		case strings.HasPrefix(f.name, "--s") || f.name == "--alias" || f.name == "-a":
			servedAs = f.value
		default:
			model = f.value
		}
	}
	return model, cmp.Or(servedAs, model)
}

// ListeningOn returns the whole command line of a known engine with a host and a port, in place of any that it has.
func (c Command) ListeningOn(argv []string, host, port string) []string {
	return append(c.Without(argv, Address), c.flags[Address][0], host, c.flags[Address][1], port)
}

// Without returns the whole command line without the flags of a setting, each of which has one value.
func (c Command) Without(argv []string, setting Setting) []string {
	changed := slices.Clone(argv[:len(argv)-len(c.Args)])
	from := 0
	for f := range c.Args.flags() {
		if c.SettingOf(f.name) == setting {
			changed = append(changed, c.Args[from:f.start]...)
			from = min(f.end, f.start+2) // any further word is not the flag's
		}
	}
	return append(changed, c.Args[from:]...)
}

// Choices returns the command's flags, apart from those of its address and its model. A switch has the value true.
func (c Command) Choices() map[string]string {
	choices := map[string]string{}
	for f := range c.Args.flags() {
		if setting := c.SettingOf(f.name); setting == Address || setting == Model {
			continue
		}
		value := cmp.Or(strings.Join(c.Args[f.start+1:f.end], " "), f.value, "true")
		choices[strings.TrimPrefix(normal(f.name), "--")] = value
	}
	return choices
}
