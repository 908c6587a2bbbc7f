package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"gpusweep/internal/yamlfile"
)

const (
	envAnnotation  = "env"
	fileAnnotation = "settings"
)

// Resolve fills in the flags that were not given, from variables and then from a file. Main does so before a command runs.
func Resolve(cmd *cobra.Command) error {
	return errors.Join(fromEnvironment(cmd.Flags()), fromFile(cmd))
}

// FromEnv lets flags also be set by variables: --nats-url by GPUSWEEP_NATS_URL.
func FromEnv(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		f, variable := flags.Lookup(name), "GPUSWEEP_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		f.Usage += " [$" + variable + "]"
		_ = flags.SetAnnotation(name, envAnnotation, []string{variable}) // the flag has just been found
	}
}

func fromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		for _, variable := range f.Annotations[envAnnotation] {
			if value := os.Getenv(variable); value != "" && !f.Changed {
				if setErr := flags.Set(f.Name, value); setErr != nil {
					err = fmt.Errorf("%s: %w", variable, setErr)
				}
			}
		}
	})
	return err
}

// FromFile adds a flag that names a YAML file of settings, whose keys are the
// names of flags. Flags and variables outrank it.
//
// Commands that give the flag one name share a file: each takes the keys that
// it knows, and those in the section that has its name.
func FromFile(flags *pflag.FlagSet, name string) {
	flags.String(name, "", "a YAML file of settings, keyed by the names of flags")
	_ = flags.SetAnnotation(name, fileAnnotation, nil) // the flag has just been added
	FromEnv(flags, name)
}

// A setting is one value or a list of them. A mapping is a section, or else a
// list of NAME=VALUE.
type setting struct {
	values []string
	fields yamlfile.Map[setting]
}

// DecodeYAML implements yamlfile.Unmarshaler.
func (s *setting) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	switch n.Kind {
	case yaml.MappingNode:
		d.Value(n, &s.fields)
		for _, field := range s.fields {
			s.values = append(s.values, field.Key+"="+strings.Join(field.Value.values, ","))
		}
	case yaml.SequenceNode:
		var items []setting
		d.Value(n, &items)
		for _, item := range items {
			s.values = append(s.values, item.values...)
		}
	default:
		s.values = []string{n.Value}
	}
}

func fromFile(cmd *cobra.Command) error {
	var flag *pflag.Flag
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if _, ok := f.Annotations[fileAnnotation]; ok {
			flag = f
		}
	})
	if flag == nil || flag.Value.String() == "" {
		return nil
	}
	file, err := yamlfile.Read(flag.Value.String())
	if err != nil {
		return err
	}
	settings, problems := yamlfile.Decode[yamlfile.Map[setting]](file)
	if problems != nil {
		return problems.Err()
	}
	var known, sections []string
	for _, sibling := range cmd.Parent().Commands() {
		if sibling.Flags().Lookup(flag.Name) != nil {
			known, sections = append(known, flagNames(sibling)...), append(sections, sibling.Name())
		}
	}
	own, _ := settings.Get(cmd.Name())
	apply(cmd, own.fields, flagNames(cmd), &problems)
	apply(cmd, settings, append(known, sections...), &problems)
	return problems.Err()
}

func flagNames(cmd *cobra.Command) (names []string) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	return names
}

func apply(cmd *cobra.Command, settings yamlfile.Map[setting], known []string, problems *yamlfile.Problems) {
	for _, s := range settings {
		f := cmd.Flags().Lookup(s.Key)
		if !slices.Contains(known, s.Key) {
			problems.Addf(s.Pos, "there is no setting %q%s", s.Key, yamlfile.Suggest(s.Key, known))
		}
		if f == nil || f.Changed {
			continue
		}
		if _, list := f.Value.(pflag.SliceValue); !list && (len(s.Value.values) > 1 || s.Value.fields != nil) {
			problems.Addf(s.Pos, "%s takes one value", s.Key)
			continue
		}
		for _, value := range s.Value.values {
			if err := f.Value.Set(value); err != nil {
				problems.Addf(s.Pos, "%s: %q is not a %s: %v", s.Key, value, f.Value.Type(), err)
			}
			f.Changed = true
		}
	}
}
