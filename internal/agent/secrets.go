package agent

import (
	"bytes"
	"regexp"
)

// secretVariable matches a credential in the environment. Short and numeric
// values are left alone, since masking them could garble a measurement.
var secretVariable = regexp.MustCompile(`^\w*(?:TOKEN|TOKEN_ID|SECRET|PASSWORD|_KEY)=(\S{12,})$`)

// secrets are values that must not leave the host.
type secrets struct {
	values  [][]byte
	longest int
}

func secretsIn(environment []string) (s secrets) {
	for _, entry := range environment {
		if m := secretVariable.FindSubmatch([]byte(entry)); m != nil && len(bytes.Trim(m[1], "0123456789.")) > 0 {
			s.values, s.longest = append(s.values, m[1]), max(s.longest, len(m[1]))
		}
	}
	return s
}

// mask overwrites the secrets in place, so that offsets stay those of the file.
func (s secrets) mask(data []byte) {
	for _, secret := range s.values {
		if bytes.Contains(data, secret) {
			copy(data, bytes.ReplaceAll(data, secret, bytes.Repeat([]byte("*"), len(secret))))
		}
	}
}
