package plan

import (
	"regexp"
	"slices"
	"strings"
)

var prefixPattern = regexp.MustCompile(`^\w+\*$`)

// IsPrefixPattern reports whether an entry of a process's Unset, such as SLURM_*, stands for every
// variable that starts so.
func IsPrefixPattern(entry string) bool {
	return strings.HasSuffix(entry, "*") && prefixPattern.MatchString(entry)
}

// Unsets reports whether a variable of the host's or the image's is kept from the process.
func (p Process) Unsets(name string) bool {
	return slices.ContainsFunc(p.Unset, func(entry string) bool {
		if IsPrefixPattern(entry) {
			return strings.HasPrefix(name, strings.TrimSuffix(entry, "*"))
		}
		return name == entry
	})
}
