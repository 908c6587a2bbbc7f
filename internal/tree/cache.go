package tree

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A Cache keeps objects in a directory, so that a host fetches each only once.
// It checks every object that it reads, so a crash or a full disk cannot corrupt a tree.
type Cache struct {
	Dir string
	// Fetch may return only some of the objects, and is then asked for the rest.
	Fetch Source
}

// Open returns a tree whose objects are all in the cache.
func (c Cache) Open(hash Hash) (*Tree, error) {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, err
	}
	t, err := Open(hash, c.get)
	if err != nil {
		return nil, err
	}
	// Fetching them together takes far fewer requests than fetching each file as it is read.
	now := time.Now()
	var absent []Hash
	for _, object := range t.Objects() {
		if err := os.Chtimes(c.path(object), now, now); err != nil {
			absent = append(absent, object)
		}
	}
	return t, c.fetch(absent, func(Hash, []byte) {})
}

func (c Cache) path(hash Hash) string { return filepath.Join(c.Dir, string(hash)) }

func (c Cache) get(hashes []Hash) (Objects, error) {
	found := Objects{}
	var absent []Hash
	for _, hash := range hashes {
		data, err := os.ReadFile(c.path(hash))
		if err == nil && HashOf(data) == hash {
			found[hash] = data
		} else {
			absent = append(absent, hash)
		}
	}
	return found, c.fetch(absent, func(hash Hash, data []byte) { found[hash] = data })
}

// fetch stores objects and passes each on, until it has them all or the source has no more.
func (c Cache) fetch(wanted []Hash, pass func(Hash, []byte)) error {
	for len(wanted) > 0 {
		objects, err := c.Fetch(wanted)
		if err != nil {
			return err
		}
		for hash, data := range objects {
			if err := os.WriteFile(c.path(hash), data, 0o600); err != nil {
				return err
			}
			pass(hash, data)
		}
		before := len(wanted)
		wanted = slices.DeleteFunc(wanted, func(hash Hash) bool { return objects[hash] != nil })
		if len(wanted) == before {
			break // whoever needs the rest says that the tree is not whole
		}
	}
	return nil
}

// Prune deletes the objects that no tree has been opened with since a time.
func (c Cache) Prune(before time.Time) error {
	entries, err := os.ReadDir(c.Dir)
	for _, entry := range entries {
		if stat, statErr := entry.Info(); statErr == nil && stat.ModTime().Before(before) {
			err = errors.Join(err, os.Remove(filepath.Join(c.Dir, entry.Name())))
		}
	}
	return err
}
