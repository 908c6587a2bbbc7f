package tree

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"gpusweep/internal/git"
)

// A Snapshot is a checkout as it stood on disk, held in memory.
type Snapshot struct {
	*Tree
	// Content has every object of the tree.
	Content Objects
	// LeftOut says what could not be taken, and why.
	LeftOut []string
}

// Take reads a checkout, with its uncommitted edits, its untracked files and its
// submodules. It leaves out .git, whatever Git ignores, also in a clone around the
// directory, and untracked files that seem to hold credentials. It needs git on the
// PATH, but the directory need not be a clone.
func Take(ctx context.Context, dir string) (*Snapshot, error) {
	top, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	stat, err := os.Stat(top)
	if err != nil {
		return nil, err
	}
	if !stat.IsDir() {
		return nil, fmt.Errorf("%s is not a directory", dir)
	}
	s := &scan{top: top, entries: map[string]Entry{}}
	if err := s.addRepository(ctx, "."); err != nil {
		return nil, err
	}
	// The size is checked before any content is read, so that a refusal is quick.
	if err := s.checkSize(); err != nil {
		return nil, err
	}
	snapshot := &Snapshot{Content: Objects{}, LeftOut: s.leftOut}
	hash, err := s.store(snapshot.Content)
	if err != nil {
		return nil, err
	}
	snapshot.Tree, err = Open(hash, snapshot.Content.Get)
	if err != nil {
		return nil, err
	}
	return snapshot, nil
}

// A scan finds the entries of a checkout, by path.
type scan struct {
	top     string
	entries map[string]Entry
	leftOut []string
}

func (s *scan) onDisk(name string) string { return filepath.Join(s.top, filepath.FromSlash(name)) }

func (s *scan) addRepository(ctx context.Context, dir string) (err error) {
	var paths listing
	if dir == "." && !isClone(s.top) {
		if paths, err = listEnclosed(ctx, s.top); err != nil {
			return err
		}
	}
	if len(paths) == 0 {
		if paths, err = listAlone(ctx, s.onDisk(dir)); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		if err := s.add(ctx, path.Join(dir, name), paths[name]); err != nil {
			return err
		}
	}
	return nil
}

// add notes one path that Git listed.
func (s *scan) add(ctx context.Context, name string, as listed) error {
	if !utf8.ValidString(name) {
		return fmt.Errorf("the name %q is not UTF-8; rename the file, or have Git ignore it", name)
	}
	stat, err := os.Lstat(s.onDisk(name))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil // it is tracked, but has been deleted
	}
	if err != nil {
		return err
	}
	switch mode := stat.Mode(); {
	case mode.IsRegular() && !as.tracked && holdsCredential(name, s.onDisk(name), stat.Size()):
		s.leftOut = append(s.leftOut, name+" is left out, because it is untracked and seems to hold a credential; "+
			"put that in the hosts' secrets (the agent's --secrets file) or, if it holds none, git add the file")
	case mode.IsRegular() && mode&0o100 != 0:
		s.put(name, Entry{Kind: KindExecutable, Size: stat.Size()})
	case mode.IsRegular():
		s.put(name, Entry{Kind: KindFile, Size: stat.Size()})
	case mode&fs.ModeSymlink != 0:
		return s.addLink(name)
	case mode.IsDir() && (as.commit != "" || isClone(s.onDisk(name))):
		return s.addSubmodule(ctx, name, as.commit)
	}
	return nil
}

func (s *scan) addLink(name string) error {
	target, err := os.Readlink(s.onDisk(name))
	if err != nil {
		return err
	}
	if path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(name), target)) {
		s.leftOut = append(s.leftOut, fmt.Sprintf("%s is left out, because it links to %s, outside the checkout", name, target))
		return nil
	}
	s.put(name, Entry{Kind: KindLink, Target: target})
	return nil
}

func (s *scan) addSubmodule(ctx context.Context, name, commit string) error {
	dir := s.onDisk(name)
	if commit != "" && isClone(dir) {
		var err error
		commit, err = repository{git.Repo{Dir: dir, GitDir: filepath.Join(dir, ".git")}}.commit(ctx)
		if err != nil {
			return err
		}
	}
	s.put(name, Entry{Kind: KindDirectory, Commit: commit})
	return s.addRepository(ctx, name)
}

// put adds an entry, and the directories above it.
func (s *scan) put(name string, entry Entry) {
	entry.Name = path.Base(name)
	s.entries[name] = entry
	parent := path.Dir(name)
	if _, known := s.entries[parent]; !known && parent != "." {
		s.put(parent, Entry{Kind: KindDirectory})
	}
}

// checkSize names the largest part of a checkout that is over a limit.
func (s *scan) checkSize() error {
	var total int64
	bytesUnder, entriesUnder := map[string]int64{}, map[string]int64{}
	for name, entry := range s.entries {
		first, _, _ := strings.Cut(name, "/")
		total += entry.Size
		bytesUnder[first] += entry.Size
		entriesUnder[first]++
	}
	err := checkSize(len(s.entries), total)
	if err == nil {
		return nil
	}
	weights := bytesUnder
	if len(s.entries) > MaxEntries {
		weights = entriesUnder
	}
	largest := slices.MaxFunc(slices.Sorted(maps.Keys(weights)), func(a, b string) int {
		return cmp.Compare(weights[a], weights[b])
	})
	return fmt.Errorf("%w, and this has %d MiB in %d files. Its largest part is %s; have Git ignore what jobs do not need",
		err, total>>20, len(s.entries), largest)
}

// store reads the files into objects, and returns the hash of the top directory.
func (s *scan) store(objects Objects) (Hash, error) {
	listings := map[string][]Entry{}
	// In reverse order, a directory comes after what is in it.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(s.entries))) {
		entry := s.entries[name]
		switch entry.Kind {
		case KindDirectory:
			entry.Listing = storeListing(objects, listings[name])
		case KindFile, KindExecutable:
			content, err := os.ReadFile(s.onDisk(name))
			if err != nil {
				return "", err
			}
			entry.Size = int64(len(content))
			for chunk := range slices.Chunk(content, chunkSize) {
				entry.Chunks = append(entry.Chunks, objects.Add(chunk))
			}
		}
		parent := path.Dir(name)
		listings[parent] = append(listings[parent], entry)
	}
	return storeListing(objects, listings["."]), nil
}

func storeListing(objects Objects, listing []Entry) Hash {
	slices.SortFunc(listing, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	data, _ := json.Marshal(listing) // strings and numbers always marshal
	return objects.Add(data)
}
