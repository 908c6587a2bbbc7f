package credential

import (
	"iter"
	"regexp"
	"strings"
)

// words yields where each run of the characters of names and tokens starts and ends.
// Every plan of a submission is searched, which regular expressions alone would make slow.
func words(text string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		start := 0
		for i := range len(text) + 1 {
			if i < len(text) && isWordByte(text[i]) {
				continue
			}
			if i > start && !yield(start, i) {
				return
			}
			start = i + 1
		}
	}
}

func isWordByte(b byte) bool { return isAlphanumeric(rune(b)) || b == '_' || b == '-' || b == '.' }

const (
	authScheme = `(?i:(?:bearer|basic|token) +)?`
	// quotedOrBare has the value in one of three groups.
	quotedOrBare = `(?:\\?"` + authScheme + `([^"\\\n]*)|'` + authScheme + `([^'\n]*)|` + authScheme + `([^\s"',;)}\]\\]*))`
)

// What may follow a name, up to the end of its value.
var (
	afterName = regexp.MustCompile(`^(?:=|\\?["']?:[ \t]+|\\?["']:)` + quotedOrBare)
	afterFlag = regexp.MustCompile(`^(?:=|\\?["']?[:,][ \t]*|["']?\n *- +|["']?[ \t]+)` + quotedOrBare)
	afterKey  = regexp.MustCompile(`^=([^\s"'&#\\]*)`)
)

// valueAfter returns the value that the rest of a text gives to a name, and where in the rest it starts.
func valueAfter(name, rest string, inQuery bool) (value string, offset int) {
	pattern := afterName
	switch {
	case inQuery:
		pattern = afterKey
	case strings.HasPrefix(name, "--"):
		pattern = afterFlag
	}
	spans := pattern.FindStringSubmatchIndex(rest)
	for i := 2; i < len(spans); i += 2 {
		if spans[i] >= 0 {
			return rest[spans[i]:spans[i+1]], spans[i]
		}
	}
	return "", 0
}

// userInfo matches the user and password that follow a URL's scheme. An image's digest follows an @ too.
var userInfo = regexp.MustCompile(`^://([^\s/?#:"']*)(?::([^\s/"']*))?@(sha256:)?`)

// inUserInfo finds a URL's password or, in a web address that has none, its user, which is then often a token.
func inUserInfo(scheme, rest string, offset int) (Credential, bool) {
	match := userInfo.FindStringSubmatch(rest)
	if match == nil || match[3] != "" {
		return Credential{}, false
	}
	user, password := match[1], match[2]
	c := Credential{Name: scheme, Value: user, Kind: "the user or password in a URL", Offset: offset + len("://")}
	if password != "" && !isIssued(user) {
		c.Value = password
		c.Offset += len(user + ":")
	} else if !strings.Contains(strings.ToLower(scheme), "http") {
		return Credential{}, false
	}
	return c, c.Value != "" && !isReference(c.Value)
}

const pemStart = "-----BEGIN"

// privateKey matches a private key in PEM up to the first line of its body, without which the rest is of no use.
var privateKey = regexp.MustCompile(`^` + pemStart + `[A-Z ]* PRIVATE KEY-----(?:\s|\\n)+([\w+/]{20,})`)

func inPEM(text string, offset int) (Credential, bool) {
	spans := privateKey.FindStringSubmatchIndex(text)
	if spans == nil {
		return Credential{}, false
	}
	return Credential{Value: text[spans[2]:spans[3]], Kind: "a private key", Offset: offset + spans[2]}, true
}
