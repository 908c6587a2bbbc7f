package failure

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
)

// fingerprintLength is in hexadecimal digits: short enough to type, and too long for two failures to share by chance.
const fingerprintLength = 12

// maxWords is how much of a message is compared. What comes later is advice, and may have been cut off anywhere.
const maxWords = 30

// variableParts match what differs between two occurrences of one failure. They are removed in this order.
var variableParts = []*regexp.Regexp{
	// The host of a syslog line, and a host that Slurm names.
	regexp.MustCompile(`^.*\bkernel: |^\S+: tasks? |\bON \S+ CANCELLED`),
	// A URL or a path.
	regexp.MustCompile(`[\w.:~@%+=-]*/[\w./:~@%+=?&#-]*`),
	// A UUID, some of whose groups may have no digit.
	regexp.MustCompile(`(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`),
	// A word with a digit in it: a number, a rank, an address, an id or a host.
	regexp.MustCompile(`[\w.:-]*\d[\w.:-]*`),
	// A unit of size, which changes with the number before it.
	regexp.MustCompile(`\b(?:[KMGT]i?B|bytes)\b`),
}

var (
	word = regexp.MustCompile(`\pL+`)
	// xidNumber is the one number that is kept, since it alone names the fault.
	xidNumber = regexp.MustCompile(`Xid \([^)]*\): (\d+)`)
)

// Fingerprint identifies a deciding line whatever its ranks, times, numbers and paths, so that the
// same failure has the same fingerprint on every node. It is a hash, and so cannot give away a secret.
func Fingerprint(evidence string) string {
	if evidence == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(constantPart(evidence)))
	return hex.EncodeToString(sum[:])[:fingerprintLength]
}

// constantPart returns the words that a line has in common with other occurrences of its failure.
func constantPart(evidence string) string {
	if xid := xidNumber.FindStringSubmatch(evidence); xid != nil {
		return "Xid " + xid[1]
	}
	message := string(parseLine([]byte(evidence)).message)
	for _, part := range variableParts {
		message = part.ReplaceAllString(message, " ")
	}
	return strings.Join(word.FindAllString(message, maxWords), " ")
}
