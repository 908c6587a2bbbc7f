package web

import (
	"bytes"
	"context"
	"regexp"
	"strings"

	"gpusweep/internal/journal"
)

// maxJournalRead is how much of the start of a runner's journal is searched for commands.
const maxJournalRead = 8 << 20

// addCommands gives a view the commands that its attempt ran. A result has them.
// Until there is one, and after a failure, they are in the runner's journal.
func (s *site) addCommands(ctx context.Context, v *attemptView) error {
	if v.Plan != nil {
		v.Planned = maskCredentials(v.Plan.Script())
	}
	if result := v.Latest(); result != nil && len(result.Environment.Commands) > 0 {
		v.Commands = pasteable(result.Environment.Commands)
		return nil
	}
	file, found := fileNamed(v.Files, journal.Runner)
	if !found {
		return nil
	}
	file.Size = min(file.Size, maxJournalRead)
	var data bytes.Buffer
	if err := s.store.CopyFile(ctx, &data, v.ID, file, 0); err != nil {
		return err
	}
	v.Commands = pasteable(journal.Commands(data.Bytes()))
	return nil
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
	credentialName = `(?:(?:[A-Z0-9_]*_)?(?:TOKEN|SECRET|PASSWORD|(?:API|ACCESS|SECRET)_KEY)=` +
		`|--(?:hf-token|api-key|password)[ =])`
	restOfQuoted = `[^']*'(?:\\''[^']*')*`
	shellWord    = `(?:'[^']*'|\\.|[^\s'\\])+`
)

// credential matches a credential with its value, either inside one quoted word or not.
var credential = regexp.MustCompile(
	`(^|\s)(?:'(` + credentialName + `)` + restOfQuoted + `|(` + credentialName + `)` + shellWord + `)`)

// maskCredentials hides the values that a submitter has typed into a recipe or an option.
// A host's own secrets are masked by its agent, before they leave the host.
func maskCredentials(commands string) string {
	return credential.ReplaceAllString(commands, `${1}${2}${3}'***'`)
}
