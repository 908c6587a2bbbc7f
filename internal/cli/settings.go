package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The annotations that say how else a flag can be set, and what its value is.
const (
	envAnnotation  = "env"
	fileAnnotation = "settings"
	pathAnnotation = "path"
)

// Resolve fills in the flags that were not given, from variables and then from
// a file, and expands the home directory in paths. Main does so before a command runs.
func Resolve(cmd *cobra.Command) error {
	if err := fromEnvironment(cmd.Flags()); err != nil {
		return err
	}
	if err := expandHomes(cmd.Flags()); err != nil {
		return err
	}
	return fromFile(cmd)
}

func annotate(flags *pflag.FlagSet, name, annotation string, values ...string) {
	if err := flags.SetAnnotation(name, annotation, values); err != nil {
		panic(err) // the flag is not defined
	}
}

// annotated returns the flags that have an annotation.
func annotated(flags *pflag.FlagSet, annotation string) (found []*pflag.Flag) {
	flags.VisitAll(func(f *pflag.Flag) {
		if _, ok := f.Annotations[annotation]; ok {
			found = append(found, f)
		}
	})
	return found
}

// FromEnv lets flags also be set by variables: --nats-url by GPUSWEEP_NATS_URL.
func FromEnv(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		variable := "GPUSWEEP_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		annotate(flags, name, envAnnotation, variable)
		flags.Lookup(name).Usage += " [$" + variable + "]"
	}
}

func fromEnvironment(flags *pflag.FlagSet) error {
	var problems []error
	for _, f := range annotated(flags, envAnnotation) {
		variable := f.Annotations[envAnnotation][0]
		text := os.Getenv(variable)
		if text == "" || f.Changed {
			continue
		}
		if err := setFlag(f, text); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", variable, err))
		}
	}
	return errors.Join(problems...)
}

var (
	leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]+$`)
	afterComma  = regexp.MustCompile(`\s*,\s*`)
	// otherBooleans are the words for true and false that YAML has and flags do not.
	otherBooleans = map[string]string{"yes": "true", "on": "true", "y": "true", "no": "false", "off": "false", "n": "false"}
)

// setFlag gives a flag a value as people write it in a file or a variable.
func setFlag(f *pflag.Flag, written string) error {
	text := strings.TrimSpace(written)
	expected := ""
	switch f.Value.Type() {
	case "bool":
		expected = "true or false"
		text = strings.ToLower(text)
		if word, ok := otherBooleans[text]; ok {
			text = word
		}
	case "int", "int64":
		expected = "a whole number"
		if leadingZero.MatchString(text) {
			return fmt.Errorf("%q would be read as octal; drop its leading zero", text)
		}
	case "stringSlice":
		text = afterComma.ReplaceAllString(text, ",")
	case "stringArray":
		text = written // these are arguments and variables, in which every character counts
	}
	err := f.Value.Set(text)
	if _, malformed := errors.AsType[*strconv.NumError](err); malformed && expected != "" {
		return fmt.Errorf("%q is not %s", written, expected)
	}
	if err != nil {
		return fmt.Errorf("%q is not a %s: %w", written, f.Value.Type(), err)
	}
	f.Changed = true
	return nil
}
