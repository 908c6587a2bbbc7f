package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"gpusweep/internal/yamlfile"
)

// FromFile adds a flag that names a YAML file of settings, whose keys are the
// names of flags. Flags and variables outrank it.
//
// Commands that give the flag one name share a file: each takes the keys that
// it knows, and those in the section that has its name.
func FromFile(flags *pflag.FlagSet, name string) {
	flags.String(name, "", "a YAML file of settings, keyed by the names of flags")
	annotate(flags, name, fileAnnotation)
	Paths(flags, name)
	FromEnv(flags, name)
}

// A setting is one value or a list of them, or none if it is null. A mapping is
// a section, or else a list of NAME=VALUE.
type setting struct {
	values []string
	fields yamlfile.Map[setting]
	// hasPairs says that some of the values were written as a mapping.
	hasPairs bool
}

// DecodeYAML implements yamlfile.Unmarshaler.
func (s *setting) DecodeYAML(d *yamlfile.Decoder, n *yaml.Node) {
	switch {
	case n.Kind == yaml.MappingNode:
		d.Value(n, &s.fields)
		for _, field := range s.fields {
			s.values = append(s.values, field.Key+"="+strings.Join(field.Value.values, ","))
			s.hasPairs = true
		}
	case n.Kind == yaml.SequenceNode:
		var items []setting
		d.Value(n, &items)
		for _, item := range items {
			s.values = append(s.values, item.values...)
			s.hasPairs = s.hasPairs || item.hasPairs
		}
	case n.ShortTag() != "!!null":
		s.values = []string{n.Value}
	}
}

func fromFile(cmd *cobra.Command) error {
	fileFlags := annotated(cmd.Flags(), fileAnnotation)
	if len(fileFlags) == 0 || fileFlags[0].Value.String() == "" {
		return nil
	}
	file, err := yamlfile.Read(fileFlags[0].Value.String())
	if err != nil {
		return err
	}
	settings, problems := yamlfile.Decode[yamlfile.Map[setting]](file)
	if problems != nil {
		return problems.Err()
	}

	var sections, sharedKeys []string
	for _, sibling := range cmd.Parent().Commands() {
		if sibling.Flags().Lookup(fileFlags[0].Name) != nil {
			sections = append(sections, sibling.Name())
			sharedKeys = append(sharedKeys, flagNames(sibling)...)
		}
	}
	for _, s := range settings {
		if slices.Contains(sections, s.Key) && len(s.Value.values) > len(s.Value.fields) {
			problems.Addf(s.Pos, "%s is the section of a command, and takes a mapping of its settings", s.Key)
		}
	}
	// A flag keeps the first value that it gets, so the command's own section goes first.
	own, _ := settings.Get(cmd.Name())
	apply(cmd.Flags(), own.fields, flagNames(cmd), &problems)
	apply(cmd.Flags(), settings, slices.Concat(sharedKeys, sections), &problems)
	return problems.Err()
}

func flagNames(cmd *cobra.Command) (names []string) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	return names
}

// apply sets the flags that have no value yet. It passes over the known keys that are for other commands.
func apply(flags *pflag.FlagSet, settings yamlfile.Map[setting], known []string, problems *yamlfile.Problems) {
	for _, s := range settings {
		if !slices.Contains(known, s.Key) {
			problems.Addf(s.Pos, "there is no setting %q%s", s.Key, yamlfile.Suggest(s.Key, known))
			continue
		}
		f := flags.Lookup(s.Key)
		if f == nil || f.Changed {
			continue
		}
		if err := s.Value.checkShape(f); err != nil {
			problems.Addf(s.Pos, "%s %v", s.Key, err)
			continue
		}
		for _, value := range s.Value.values {
			if err := setFromFile(f, value); err != nil {
				problems.Addf(s.Pos, "%s: %v", s.Key, err)
			}
		}
	}
}

// checkShape returns what a flag takes, if this setting is not that.
func (s setting) checkShape(f *pflag.Flag) error {
	_, isList := f.Value.(pflag.SliceValue)
	takesPairs := f.Value.Type() == "stringArray" && !isPath(f)
	switch {
	case !isList && (len(s.values) > 1 || s.hasPairs):
		return errors.New("takes one value")
	case s.hasPairs && !takesPairs:
		return errors.New("takes a list, and has a mapping; remove any space after a colon")
	}
	return nil
}

func setFromFile(f *pflag.Flag, value string) error {
	if !isPath(f) {
		return setFlag(f, value)
	}
	path, err := expandPath(value)
	if err != nil {
		return err
	}
	return setFlag(f, path)
}
