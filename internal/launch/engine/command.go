package engine

import (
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
func (c Command) SettingsFile() (path string) {
	for f := range c.Args.flags() {
		if c.SettingOf(f.name) == SettingsFile {
			path = f.value
		}
	}
	return path
}
