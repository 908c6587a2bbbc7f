package engine

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Args are the words of a command line, or a part of one.
type Args []string

// A written flag is one flag of some Args, which has its values up to the next flag.
type writtenFlag struct {
	name string
	// value is its first value, if hasValue.
	value    string
	hasValue bool
	// start and end are the places of the flag itself, and of the word after its last value.
	start, end int
}

func (a Args) flags() iter.Seq[writtenFlag] {
	return func(yield func(writtenFlag) bool) {
		for i, word := range a {
			if !isFlag(word) {
				continue
			}
			f := writtenFlag{start: i, end: i + 1}
			f.name, f.value, f.hasValue = strings.Cut(word, "=")
			if !f.hasValue {
				for f.end < len(a) && !isFlag(a[f.end]) {
					f.end++
				}
				if f.end > i+1 {
					f.value, f.hasValue = a[i+1], true
				}
			}
			if !yield(f) {
				return
			}
		}
	}
}

// isFlag tells a flag from a value, which may be a negative number.
func isFlag(word string) bool {
	if len(word) < 2 || word[0] != '-' {
		return false
	}
	if word[1] == '-' {
		return true
	}
	_, err := strconv.ParseFloat(word, 64)
	return err != nil
}

// Has reports whether a flag is given, with dashes or with underscores.
func (a Args) Has(flag string) bool {
	_, given := a.last(flag)
	return given
}

// Value returns the value of a flag, or "". Of several, the last wins.
func (a Args) Value(flag string) string {
	f, _ := a.last(flag)
	return f.value
}

func (a Args) last(flag string) (found writtenFlag, given bool) {
	flag = normal(flag)
	for f := range a.flags() {
		if len(f.name) == len(flag) && normal(f.name) == flag {
			found, given = f, true
		}
	}
	return found, given
}

// Without returns a copy without some flags and their values, however often each is given.
func (a Args) Without(flags ...string) Args {
	kept := make(Args, 0, len(a))
	from := 0
	for f := range a.flags() {
		if slices.Contains(flags, normal(f.name)) {
			kept = append(kept, a[from:f.start]...)
			from = f.end
		}
	}
	return append(kept, a[from:]...)
}

// Set returns a copy of an engine's arguments in which a flag has a value, where "true" makes it a switch and
// "false" removes it. The flag keeps the place and the spelling that it has, and any repeat of it goes.
func (e *Engine) Set(args Args, flag, value string) Args {
	setting := e.SettingOf(flag)
	if setting.isSwitch() && strings.HasPrefix(flag, "--no-") {
		value = strconv.FormatBool(value == "false")
	}
	if setting.IsSize() {
		flag = e.flags[setting][0] // the engine may know the one that was asked for only in another form
	}

	changed := make(Args, 0, len(args)+2)
	from, written := 0, false
	for f := range args.flags() {
		sameSize := setting.IsSize() && e.SettingOf(f.name) == setting
		if !sameSize && normal(f.name) != normal(flag) {
			continue
		}
		changed = append(changed, args[from:f.start]...)
		from = f.end
		if sameSize { // a size has one value and a switch none, so any further word is not the flag's
			from = min(f.end, f.start+2)
		}
		if setting.isSwitch() {
			from, f.name = f.start+1, flag
		}
		if !written {
			changed = appendFlag(changed, f.name, value)
			written = true
		}
	}
	changed = append(changed, args[from:]...)
	if !written {
		changed = appendFlag(changed, flag, value)
	}
	return changed
}

func appendFlag(args Args, flag, value string) Args {
	switch value {
	case "false":
		return args
	case "true":
		return append(args, flag)
	}
	return append(args, flag, value)
}
