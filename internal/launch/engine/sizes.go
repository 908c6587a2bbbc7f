package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/job"
)

// values has the sizes that a command sets. A switch is 1 for on, and 0 for off.
type values map[Setting]int

func (v values) sizes() job.Sizes {
	size := func(s Setting) int { return max(v[s], 1) }
	s := job.Sizes{TP: size(TP), PP: size(PP), EP: size(EP), DCP: size(DCP), PCP: size(PCP), DPAttn: v[DPAttention] == 1}
	if v[DP] > 1 {
		s.DP = v[DP]
	}
	if v[ExpertsOn] == 1 {
		s.EP = size(TP) * size(DP)
	}
	return s
}

func valuesOf(s job.Sizes) values {
	v := values{TP: s.TP, PP: s.PP, DP: max(s.DP, 1), EP: s.EP, DCP: s.DCP, PCP: s.PCP}
	if s.DPAttn {
		v[DPAttention] = 1
	}
	if s.EP > 1 {
		v[ExpertsOn] = 1
	}
	return v
}

// WithSizes returns arguments with the flags that give a worker some sizes, as far as the engine has such flags.
// A size of 1 is left out, unless it is the tensor-parallel one or the arguments have its flag already.
func (e *Engine) WithSizes(args Args, sizes job.Sizes) Args {
	v := e.values(sizes)
	for _, setting := range sizeSettings {
		spellings := e.flags[setting]
		switch {
		case spellings == nil || v[setting] == 0:
		case setting.isSwitch():
			args = append(args, spellings[0])
		case e.Size(args, setting) > 0:
			args = e.Set(args, spellings[0], strconv.Itoa(v[setting]))
		case v[setting] > 1 || setting == TP:
			args = append(args, spellings[0], strconv.Itoa(v[setting]))
		}
	}
	return args
}

// maxSize is far above any real worker. It keeps a mistyped number from making a huge plan.
const maxSize = 4096

func (v values) set(setting Setting, name, text string) error {
	if setting.isSwitch() {
		v[setting] = 0
		if slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(text)) {
			v[setting] = 1
		}
		return nil
	}
	size, err := strconv.Atoi(text)
	if err != nil || size < 1 || size > maxSize {
		return fmt.Errorf("%s must be a whole number from 1 to %d, not %.40q", name, maxSize, text)
	}
	v[setting] = size
	return nil
}

// A FileReader returns the text of a file that a command names, if the launch has it.
type FileReader func(path string) (text string, found bool)

// Sizes works out the sizes that the command runs with, from its flags and any settings file that they name.
// The config's sizes are used only where the engine's flags cannot tell.
func (c Command) Sizes(config job.Sizes, readFile FileReader) (job.Sizes, error) {
	v := values{}
	for f := range c.Args.flags() {
		setting := c.SettingOf(f.name)
		if setting.isSwitch() {
			f.value = strconv.FormatBool(!strings.HasPrefix(normal(f.name), "--no-"))
		}
		if setting.IsSize() {
			if err := v.set(setting, f.name, f.value); err != nil {
				return config, err
			}
		}
	}
	if !c.HasSizes() {
		config.TP = cmp.Or(v[TP], config.TP)
		config.PP = cmp.Or(v[PP], config.PP)
		return config, nil
	}
	if path := c.SettingsFile(); path != "" {
		if err := c.addFile(v, path, readFile); err != nil {
			return config, err
		}
	}
	return c.sizes(v), nil
}

// addFile adds the sizes of a settings file to those of the command line.
func (c Command) addFile(v values, path string, readFile FileReader) error {
	text, found := readFile(path)
	if !found {
		return fmt.Errorf("%s may set the parallel sizes, and cannot be read before it is used; give it under files", path)
	}
	var file map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(text), &file); err != nil {
		return fmt.Errorf("reading the parallel sizes in %s: %w", path, err)
	}
	inFile := values{}
	for key, node := range file {
		if setting := c.SettingOf("--" + key); setting.IsSize() && node.ShortTag() != "!!null" {
			if err := inFile.set(setting, key, node.Value); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	for setting, value := range inFile {
		asFlag, given := v[setting]
		if given && asFlag != value && c.fileMayWin {
			return fmt.Errorf("%s and the command line differ on the %s, and the release decides which wins", path, setting)
		}
		if !given {
			v[setting] = value
		}
	}
	return nil
}

// Override sets a flag as Set does, for a worker that may also have a settings file. Where that file could win over
// the command line, a size is set in the file, and on the command line only if it is there already.
func (e *Engine) Override(args Args, file, flag, value string) (Args, string) {
	setting := e.SettingOf(flag)
	var root yaml.Node
	if !e.fileMayWin || !setting.IsSize() || yaml.Unmarshal([]byte(file), &root) != nil || len(root.Content) == 0 {
		return e.Set(args, flag, value), file
	}
	if e.Size(args, setting) > 0 {
		args = e.Set(args, flag, value)
	}
	return args, e.setInFile(root.Content[0], setting, value)
}

func (e *Engine) setInFile(file *yaml.Node, setting Setting, value string) string {
	var kept []*yaml.Node
	for pair := range slices.Chunk(file.Content, 2) {
		if e.SettingOf("--"+pair[0].Value) != setting {
			kept = append(kept, pair...)
		}
	}
	if value != "false" || setting.isSwitch() {
		key := strings.TrimPrefix(e.flags[setting][0], "--")
		kept = append(kept, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode, Value: value})
	}
	file.Content = kept
	changed, _ := yaml.Marshal(file) // what was parsed can be written
	return string(changed)
}

// Size returns the number that some arguments give a setting, or 0.
func (e *Engine) Size(args Args, setting Setting) (size int) {
	for f := range args.flags() {
		if e.SettingOf(f.name) == setting {
			size, _ = strconv.Atoi(f.value) // Sizes refuses what is no number
		}
	}
	return size
}
