package tree

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
)

// Extract writes the tree into a directory that is empty or absent.
func (t *Tree) Extract(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// Open has checked every name and link. The root holds to that whatever the file system does with names.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// In this order, a directory comes before what is in it.
	for _, name := range slices.Sorted(maps.Keys(t.entries)) {
		if name == "." {
			continue
		}
		if err := t.extractEntry(root, name); err != nil {
			return fmt.Errorf("writing %s: %w", name, err)
		}
	}
	return nil
}

func (t *Tree) extractEntry(root *os.Root, name string) error {
	entry := t.entries[name]
	switch entry.Kind {
	case KindDirectory:
		return root.Mkdir(name, 0o755)
	case KindLink:
		return root.Symlink(entry.Target, name)
	}
	content, err := t.ReadFile(name)
	if err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info{entry}.Mode())
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
