// Package credential recognises tokens, keys and passwords, and masks them. Submissions are
// refused by it, trees leave files out by it, and agents and the orchestrator mask with it.
package credential

import (
	"path"
	"slices"
	"strings"
)

// A Credential is a secret value that has been found.
type Credential struct {
	// Name is what stands before the value, such as its variable, its flag or the scheme of its URL.
	// It is empty if the value is known by its form alone.
	Name  string
	Value string
	// Kind says what was found, for a message. It gives nothing of the value away.
	Kind string
	// Offset is where the value starts in the text that was searched.
	Offset int
}

// isDistinctive reports whether the value is unlikely to occur as anything but the credential.
func (c Credential) isDistinctive() bool {
	const longerThanWords = 20
	return len(c.Value) >= longerThanWords || len(c.Value) >= minSecretLength && mixesLettersAndDigits(c.Value)
}

// InSetting finds the credentials in a variable or a flag.
func InSetting(name, value string) []Credential {
	name = strings.TrimPrefix(strings.TrimLeft(name, "-"), "env.")
	if isCredential(name, value) {
		return []Credential{named(name, value, 0)}
	}
	return append(InText(name), InText(value)...) // a whole assignment may have been given as the name
}

// InCommand finds the credentials in a command's arguments.
func InCommand(argv []string) []Credential {
	var found []Credential
	for i, arg := range argv {
		if i > 0 && isBareFlag(argv[i-1]) && !strings.HasPrefix(arg, "-") {
			found = append(found, InSetting(argv[i-1], arg)...)
		} else {
			found = append(found, InText(arg)...)
		}
	}
	return found
}

func isBareFlag(arg string) bool { return strings.HasPrefix(arg, "--") && !strings.Contains(arg, "=") }

// InText finds the credentials in a text of shell, YAML or JSON, or in a URL.
func InText(text string) []Credential {
	var found []Credential
	for start, end := range words(text) {
		if len(found) > 0 && start < found[len(found)-1].end() {
			continue
		}
		if c, ok := atWord(text, start, end); ok {
			found = append(found, c)
		}
	}
	return found
}

// InFile finds the credentials in a file. It trusts no name in an engine's source, where a token
// is a piece of text, and takes no ordinary word for a value in a comment.
func InFile(name, content string) []Credential {
	isSource := slices.Contains([]string{".patch", ".diff", ".py"}, path.Ext(name))
	return slices.DeleteFunc(InText(content), func(c Credential) bool {
		if isSource {
			return c.Name != "" && !isIssued(c.Value)
		}
		return !c.isDistinctive() && isInComment(content, c.Offset)
	})
}

func isInComment(text string, offset int) bool {
	const longestLine = 500
	before := text[max(offset-longestLine, 0):offset]
	return strings.Contains(before[strings.LastIndexByte(before, '\n')+1:], "# ")
}

func (c Credential) end() int { return c.Offset + len(c.Value) }

// atWord returns the credential that a word of a text is, or that it introduces.
func atWord(text string, start, end int) (Credential, bool) {
	word, rest := text[start:end], text[end:]
	switch {
	case isIssued(word):
		token := strings.Trim(word, "-.") // as in ${NAME:-TOKEN}, or at the end of a sentence
		return Credential{Value: token, Kind: "an access token", Offset: start + strings.Index(word, token)}, true
	case rest == "":
		return Credential{}, false
	case strings.HasPrefix(rest, "://"):
		return inUserInfo(word, rest, end)
	case word == pemStart:
		return inPEM(text[start:], start)
	}
	name := strings.TrimPrefix(strings.TrimLeft(word, "-"), "env.")
	inQuery := start > 0 && (text[start-1] == '?' || text[start-1] == '&')
	signsURL := inQuery && queryKeys[strings.ToLower(name)]
	if !signsURL && strengthOf(name) == ordinary {
		return Credential{}, false
	}
	value, offset := valueAfter(word, rest, inQuery)
	c := named(name, value, end+offset)
	if strings.HasPrefix(rest, ":") && followsWord(text[:start]) && !c.isDistinctive() {
		return Credential{}, false // it is a sentence, as in "the first token: slow"
	}
	return c, isCredential(name, value) || signsURL && !isPlaceholder(value)
}

func followsWord(before string) bool {
	before = strings.TrimSuffix(before, " ")
	return before != "" && isAlphanumeric(rune(before[len(before)-1]))
}

func named(name, value string, offset int) Credential {
	return Credential{Name: name, Value: value, Kind: "the value of " + name, Offset: offset}
}

// HasIssued reports whether a text holds what can only be a credential: a private key, or
// a token in its issuer's form. Unlike InText, it is not misled by a program's source.
func HasIssued(text string) bool {
	for start, end := range words(text) {
		word := text[start:end]
		if isIssued(word) || word == pemStart && privateKey.MatchString(text[start:]) {
			return true
		}
	}
	return false
}
