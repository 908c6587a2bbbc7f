package agent

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// secretVariable matches a credential in the environment, or one in a URL such as a proxy's.
var secretVariable = regexp.MustCompile(`^\w*(?:TOKEN|TOKEN_ID|SECRET|PASSWORD|_KEY)=(\S{12,})$|://([^/\s:]+:[^/\s]+)@`)

// secrets are values that must not leave the host.
type secrets struct {
	values  [][]byte
	longest int
}

func secretsIn(environment []string) (s secrets) {
	for _, entry := range environment {
		if m := secretVariable.FindStringSubmatch(entry); m != nil {
			s.add(m[1] + m[2])
		}
	}
	return s
}

// add leaves short and numeric values alone, since masking them could garble a measurement.
func (s *secrets) add(value string) {
	if len(value) >= 8 && strings.Trim(value, "0123456789.") != "" {
		s.values, s.longest = append(s.values, []byte(value)), max(s.longest, len(value))
	}
}

// mask overwrites the secrets in place, so that offsets stay those of the file.
func (s *secrets) mask(data []byte) {
	for _, secret := range s.values {
		if bytes.Contains(data, secret) {
			copy(data, bytes.ReplaceAll(data, secret, bytes.Repeat([]byte("*"), len(secret))))
		}
	}
}

var assignment = regexp.MustCompile(`^(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(?:"(.*)"|'(.*)'|(.*))$`)

// ParseSecrets reads lines of NAME=VALUE. Its errors do not quote them.
func ParseSecrets(text string) (entries []string, _ error) {
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if m := assignment.FindStringSubmatch(line); m != nil {
			entries = append(entries, m[1]+"="+m[2]+m[3]+m[4])
		} else if line != "" && line[0] != '#' {
			return nil, fmt.Errorf("line %d is not NAME=VALUE", i+1)
		}
	}
	return entries, nil
}
