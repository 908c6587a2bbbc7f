package credential

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// minSecretLength leaves short values alone, since masking them could garble a measurement.
const minSecretLength = 8

var (
	// secretVariable matches an entry of the environment that is named like a credential.
	secretVariable = regexp.MustCompile(`^\w*(?:TOKEN|TOKEN_ID|SECRET|PASSWORD|_KEY)=(\S{12,})$`)
	// urlCredentials matches the user and password in a URL, such as a proxy's.
	urlCredentials = regexp.MustCompile(`://([^/\s:]*):([^/\s]+)@`)
	// assignment matches a line of a secrets file. Its value is in one of the last three groups.
	assignment = regexp.MustCompile(`^(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(?:"(.*)"|'(.*)'|(.*))$`)
)

// OfHost gathers what must not leave a host: whatever looks like a credential in the
// environment, every value that the operator has declared as NAME=VALUE, and the agent's own token.
func OfHost(environment, declared []string, token string) Secrets {
	values := []string{token}
	for _, entry := range declared {
		_, value, _ := strings.Cut(entry, "=")
		values = append(values, value)
	}
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		for _, found := range InSetting(name, value) {
			if found.isDistinctive() {
				values = append(values, found.Value)
			}
		}
		if match := secretVariable.FindStringSubmatch(entry); match != nil {
			values = append(values, match[1])
		}
		for _, match := range urlCredentials.FindAllStringSubmatch(entry, -1) {
			values = append(values, urlSecrets(match[1], match[2])...)
		}
	}
	values = slices.DeleteFunc(values, func(value string) bool {
		numeric := strings.Trim(value, "0123456789.") == ""
		return numeric || len(value) < minSecretLength
	})
	slices.Sort(values)
	var s Secrets
	for _, value := range slices.Compact(values) {
		s.add("", value)
	}
	return s
}

// urlSecrets returns the forms in which a client may show the password of a URL.
func urlSecrets(user, password string) []string {
	if decoded, err := url.PathUnescape(password); err == nil {
		password = decoded // the mask covers every encoding of this, including the one that was given
	}
	both := user + ":" + password
	return []string{password, both, base64.StdEncoding.EncodeToString([]byte(both))}
}

// ParseSecrets reads lines of NAME=VALUE. Its errors do not quote them.
func ParseSecrets(text string) (entries []string, _ error) {
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		match := assignment.FindStringSubmatch(line)
		if match == nil {
			return nil, fmt.Errorf("line %d is not NAME=VALUE", i+1)
		}
		entries = append(entries, match[1]+"="+match[2]+match[3]+match[4])
	}
	return entries, nil
}
