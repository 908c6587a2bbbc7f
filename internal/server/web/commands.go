package web

import (
	"context"
	"regexp"
	"strings"

	"gpusweep/internal/journal"
)

// maxCommandLog is how much of the start of a runner's log is searched for commands.
const maxCommandLog = 8 << 20

// addCommands gives a view the commands that its attempt ran. A result has them.
// Until there is one, and after a failure, they are in the runner's log.
func (s *site) addCommands(ctx context.Context, v *attemptView) error {
	if v.Plan != nil {
		v.Planned = maskCredentials(v.Plan.Script())
	}
	if result := v.Latest(); result != nil && len(result.Environment.Commands) > 0 {
		v.Commands = pasteable(result.Environment.Commands)
		return nil
	}
	file, found := fileNamed(v.Files, journal.RunnerLog)
	if !found {
		return nil
	}
	file.Size = min(file.Size, maxCommandLog)
	var log strings.Builder
	err := s.store.CopyFile(ctx, &log, v.ID, file, 0)
	if err != nil {
		return err
	}
	v.Commands = pasteable(commandsInLog(log.String()))
	return nil
}

// loggedCommand matches what the runner logs before it starts a command. A quoted word may hold a newline.
var loggedCommand = regexp.MustCompile(`^((?:[^'\\\n]|\\.|'[^']*')*)\n`)

func commandsInLog(log string) []string {
	var commands []string
	afterMarkers := strings.Split(log, " INFO gpusweep: $ ")[1:]
	for _, text := range afterMarkers {
		if match := loggedCommand.FindStringSubmatch(text); match != nil {
			commands = append(commands, strings.ToValidUTF8(match[1], "\uFFFD"))
		}
	}
	return commands
}

// startsWithVariable matches a command whose first word sets a variable.
var startsWithVariable = regexp.MustCompile(`^'?\w+=`)

// pasteable writes commands for a shell. Their variables are quoted as whole words, which only env understands.
func pasteable(commands []string) string {
	lines := make([]string, len(commands))
	for i, command := range commands {
		if startsWithVariable.MatchString(command) {
			command = "env " + command
		}
		lines[i] = maskCredentials(command)
	}
	return strings.Join(lines, "\n\n")
}

const (
	// credentialName ends as the name of a credential does. Names such as max-tokens and eos-token do not match.
	credentialName = `(?:(?:[A-Z0-9_]*_)?(?:TOKEN|SECRET|PASSWORD|(?:API|ACCESS|SECRET)_KEY)=|--(?:hf-token|api-key|password)[ =])`
	restOfQuoted   = `[^']*'(?:\\''[^']*')*`
	shellWord      = `(?:'[^']*'|\\.|[^\s'\\])+`
)

// credential matches a credential with its value, either inside one quoted word or not.
var credential = regexp.MustCompile(`(^|\s)(?:'(` + credentialName + `)` + restOfQuoted + `|(` + credentialName + `)` + shellWord + `)`)

// maskCredentials hides the values that a submitter has typed into a recipe or an option.
// A host's own secrets are masked by its agent, before they leave the host.
func maskCredentials(commands string) string {
	return credential.ReplaceAllString(commands, `${1}${2}${3}'***'`)
}
