package sweepfile

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"
	"go.yaml.in/yaml/v3"

	"gpusweep/internal/launch"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// A commandLine is a program with its arguments, and the NAME=VALUE words that came before it.
type commandLine struct {
	env  map[string]string
	argv []string
}

// DecodeYAML implements yamlfile.Unmarshaler.
func (c *commandLine) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	var words []string
	var err error
	if n.Kind == yaml.ScalarNode {
		words, err = Split(n.Value)
	} else {
		d.Value(n, &words)
	}
	if err == nil {
		err = c.set(words)
	}
	if err != nil {
		d.Errorf(n, "%v", err)
	}
}

func (c *commandLine) set(words []string) error {
	c.env = map[string]string{}
	for ; len(words) > 0; words = words[1:] {
		name, value, assigns := strings.Cut(words[0], "=")
		if assigns && launch.IsVariableName(name) {
			c.env[name] = value
		} else if words[0] != "export" {
			break
		}
	}
	c.argv = words
	if len(words) == 0 {
		return errors.New("the command names no program")
	}
	if slices.Contains([]string{"docker", "podman"}, path.Base(words[0])) {
		return fmt.Errorf("gpusweep starts the container itself, so give the image as image or --image, "+
			"and leave %s and its flags out of the command", words[0])
	}
	for _, word := range words {
		if strings.IndexAny(word, "–—“”‘’") == 0 || strings.Contains(word, "\u00a0-") {
			return fmt.Errorf("%.60q has a typographic dash, quote or space, as web pages make them; type it again", word)
		}
	}
	return nil
}

var (
	// continuation also matches one whose line break YAML has folded into a space.
	continuation = regexp.MustCompile(`\\[ \t]*\r?\n|\\\s*$|\s\\\s+`)
	comment      = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	singleQuoted = regexp.MustCompile(`\\.|'[^']*'`)
	doubleQuoted = regexp.MustCompile(`"[^"]*"`)
	expansion    = regexp.MustCompile("\\$\\{[^}]*\\}|\\$[A-Za-z_(]\\w*|`")
	operator     = regexp.MustCompile(`[|&;<>]+|(?:^|[\s=])~`)
	barePort     = regexp.MustCompile(`\$PORT\b`)
)

// Split splits a command line as a shell would, and refuses one that only a shell could carry out.
func Split(text string) ([]string, error) {
	text = continuation.ReplaceAllString(strings.ReplaceAll(text, "\u00a0", " "), " ") // as web pages space it
	// A $PORT in single quotes may be meant for a shell that the command starts.
	if !strings.Contains(text, "'") {
		text = barePort.ReplaceAllLiteralString(text, plan.Port)
	}
	words, err := shlex.Split(text)
	if err != nil {
		return nil, errors.New("the command has a quote that is not closed")
	}
	expanded := singleQuoted.ReplaceAllString(text, "x")
	bare := comment.ReplaceAllString(doubleQuoted.ReplaceAllString(expanded, "x"), " ")
	for _, found := range expansion.FindAllString(comment.ReplaceAllString(expanded, " "), -1) {
		if !isPlaceholder(found) {
			return nil, fmt.Errorf("no shell runs the command, so %.40s would not be replaced; write its value", found)
		}
	}
	if found := operator.FindString(bare); found != "" {
		return nil, fmt.Errorf("no shell runs the command, so %q would have no meaning; "+
			"leave it out, write the path in full, or quote it", strings.TrimLeft(found, " \t\n="))
	}
	return words, nil
}

// isPlaceholder reports whether the host replaces a ${NAME} in a user's command.
func isPlaceholder(text string) bool { return plan.IsPort(text) || text == plan.GPUs }

var braced = regexp.MustCompile(`\$\{\w*\}?`)

// protect keeps all of a user's text as it is on its way through a plan, apart from the placeholders.
func protect(text string) string {
	return braced.ReplaceAllStringFunc(text, func(found string) string {
		if isPlaceholder(found) {
			return found
		}
		return plan.Literal(found)
	})
}
