package srt

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/yamlfile"
)

var zipSelector = regexp.MustCompile(`^(zip_override_[\w-]+)\[(\d+)\]$`)

// A Variant is one of the recipes in a file.
type Variant struct {
	// Name is the selector that picks it alone, or empty if the file has no variants.
	Name string
	// Tree is the whole recipe. It shares nodes with the file's other variants.
	Tree *yaml.Node
}

// Variants expands the recipes of a file that a selector picks. The selector is the name of one, the name of a zipped
// section, or a glob of sections. An empty one picks every override, or the base if there is none.
func Variants(file yamlfile.File, selector string) ([]Variant, error) {
	root, problems := file.Tree()
	if problems != nil {
		return nil, problems
	}
	variants, err := VariantsOf(root, selector)
	if err != nil {
		return nil, yamlfile.Pos{File: file.Name}.Errorf("%v", err)
	}
	return variants, nil
}

// VariantsOf is Variants for a file that has been parsed. It leaves the tree as it is.
func VariantsOf(root *yaml.Node, selector string) ([]Variant, error) {
	if yamlfile.Lookup(root, "base") == nil {
		tree, err := variant(root, selector)
		return []Variant{{Tree: tree}}, err
	}
	var names []string
	for pair := range slices.Chunk(root.Content, 2) {
		key := pair[0].Value
		switch picked, _ := path.Match(cmp.Or(selector, "*"), key); { // a malformed glob picks nothing
		case picked && strings.HasPrefix(key, "override_"):
			names = append(names, key)
		case picked && strings.HasPrefix(key, "zip_override_"):
			length, err := zipLength(pair[1])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
			for i := range length {
				names = append(names, fmt.Sprintf("%s[%d]", key, i))
			}
		}
	}
	if names == nil {
		names = []string{cmp.Or(selector, "base")}
	}
	variants := make([]Variant, len(names))
	for i, name := range names {
		tree, err := variant(root, name)
		if err != nil {
			return nil, err
		}
		variants[i] = Variant{Name: name, Tree: withSchemaOf(root, tree)}
	}
	return variants, nil
}

// withSchemaOf returns a variant with the schema that its file may have beside the base.
func withSchemaOf(root, tree *yaml.Node) *yaml.Node {
	schema := yamlfile.Lookup(root, "schema")
	if schema == nil || tree.Kind != yaml.MappingNode {
		return tree
	}
	key := &yaml.Node{Kind: yaml.ScalarNode, Value: "schema", Line: schema.Line}
	return merge(tree, &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, schema}})
}

// variant returns the one recipe that a selector picks from a file. A file with a "base" key holds
// several: "base" itself, "override_NAME", which is merged into it, and "zip_override_NAME[i]",
// whose lists are first replaced by their item i.
func variant(root *yaml.Node, selector string) (*yaml.Node, error) {
	base := yamlfile.Lookup(root, "base")
	switch {
	case base == nil && selector == "":
		return root, nil
	case base == nil:
		return nil, fmt.Errorf("the file has no base, so it has no variant %q", selector)
	case selector == "base":
		return base, nil
	}

	if match := zipSelector.FindStringSubmatch(selector); match != nil && yamlfile.Lookup(root, match[1]) != nil {
		section := yamlfile.Lookup(root, match[1])
		length, err := zipLength(section)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", match[1], err)
		}
		index, err := strconv.Atoi(match[2])
		if err != nil || index >= length {
			return nil, fmt.Errorf("there is no %s; the indexes are 0 to %d", selector, length-1)
		}
		return merge(base, unzip(section, index)), nil
	}
	if section := yamlfile.Lookup(root, selector); section != nil && strings.HasPrefix(selector, "override_") {
		return merge(base, section), nil
	}

	selectors := []string{"base"}
	for pair := range slices.Chunk(root.Content, 2) {
		if key := pair[0].Value; strings.HasPrefix(key, "override_") {
			selectors = append(selectors, key)
		} else if strings.HasPrefix(key, "zip_override_") {
			selectors = append(selectors, key+"[i]")
		}
	}
	return nil, fmt.Errorf("%q does not pick one variant; end the recipe's path with a colon and one of %s",
		selector, strings.Join(selectors, ", "))
}

// merge returns base with an override applied: mappings merge, null deletes, and anything else replaces.
func merge(base, override *yaml.Node) *yaml.Node {
	if base.Kind != yaml.MappingNode || override.Kind != yaml.MappingNode {
		return override
	}
	merged := *base
	merged.Content = nil
	for pair := range slices.Chunk(base.Content, 2) {
		key, kept := pair[0], pair[1]
		if change := yamlfile.Lookup(override, key.Value); change != nil {
			if (value{change}).isNull() {
				continue
			}
			kept = merge(kept, change)
		}
		merged.Content = append(merged.Content, key, kept)
	}
	for pair := range slices.Chunk(override.Content, 2) {
		if yamlfile.Lookup(base, pair[0].Value) == nil && !(value{pair[1]}).isNull() {
			merged.Content = append(merged.Content, pair...)
		}
	}
	return &merged
}

// zipLength is how many variants a zipped section has. A list of one item serves them all.
func zipLength(section *yaml.Node) (int, error) {
	lengths := listLengths(section)
	if len(lengths) == 0 {
		return 0, errors.New("it has no list to take items from")
	}
	longest := slices.Max(lengths)
	for _, length := range lengths {
		if length == 0 || length != 1 && length != longest {
			return 0, fmt.Errorf("its lists must all have one item or the same number, and have %d and %d", length, longest)
		}
	}
	return longest, nil
}

func listLengths(n *yaml.Node) []int {
	if n.Kind == yaml.SequenceNode {
		return []int{len(n.Content)}
	}
	var lengths []int
	for pair := range slices.Chunk(n.Content, 2) {
		lengths = append(lengths, listLengths(pair[1])...)
	}
	return lengths
}

// unzip returns a section with each list replaced by one of its items.
func unzip(n *yaml.Node, index int) *yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content[min(index, len(n.Content)-1)]
	}
	item := *n
	item.Content = nil
	for pair := range slices.Chunk(n.Content, 2) {
		item.Content = append(item.Content, pair[0], unzip(pair[1], index))
	}
	return &item
}
