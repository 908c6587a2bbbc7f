// Package tree carries a checkout from a submitter to the hosts, stored by content.
//
// A tree is made of objects, each named by its hash. A file is cut into chunks,
// and a directory is a listing that names the objects of its entries. An edit
// therefore changes only one chunk and the listings above it, and everything
// else is shared with the trees that came before.
package tree

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"
)

// The limits of a tree.
const (
	// MaxBytes is the most that its files and listings may hold in all.
	MaxBytes = 512 << 20
	// MaxEntries is the most files, links and directories that it may have.
	MaxEntries = 50_000
	// MaxObject bounds a listing, so that any object fits in one NATS message.
	MaxObject = 512 << 10

	maxDepth  = 64
	chunkSize = 64 << 10
)

// A Kind is what an entry is.
type Kind string

// The kinds of entry.
const (
	KindFile       Kind = "file"
	KindExecutable Kind = "executable"
	KindLink       Kind = "link"
	KindDirectory  Kind = "directory"
)

// Dirty ends the commit of a submodule that has uncommitted edits.
const Dirty = "-dirty"

// An Entry is one line of a directory's listing.
type Entry struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Size and Chunks are those of a file.
	Size   int64  `json:"size,omitempty"`
	Chunks []Hash `json:"chunks,omitempty"`
	// Target is where a link leads.
	Target string `json:"target,omitempty"`
	// Listing is the object of a directory.
	Listing Hash `json:"listing,omitempty"`
	// Commit is set on a submodule.
	Commit string `json:"commit,omitempty"`
}

// An InvalidError says why a tree or a pack is refused. Asking again will not help.
type InvalidError string

func (e InvalidError) Error() string { return string(e) }

func invalidf(format string, args ...any) error { return InvalidError(fmt.Sprintf(format, args...)) }

// NotStored is the error for a tree that lacks some of its objects.
func NotStored(hash Hash) error {
	return invalidf("tree %s is not stored, or only in part; submit it again", hash.Short())
}

// A Tree is a directory whose listings have been read and checked. It is an
// fs.FS, which fetches the content of a file when that is read.
type Tree struct {
	hash   Hash
	source Source
	// entries and listings are keyed by path, with "." for the top.
	entries  map[string]Entry
	listings map[string][]Entry
	// objects has the size of each object that is known to belong to the tree.
	objects map[Hash]int
	// absent lists the listings that the source does not have.
	absent []Hash
	bytes  int64
}

// Open reads the listings of a tree.
func Open(hash Hash, source Source) (*Tree, error) {
	t, err := OpenPartial(hash, source)
	if err != nil {
		return nil, err
	}
	if len(t.absent) > 0 {
		return nil, NotStored(hash)
	}
	return t, nil
}

// OpenPartial is Open for a tree that is still being uploaded. It reads the listings that the source has.
func OpenPartial(hash Hash, source Source) (*Tree, error) {
	if !hash.Valid() {
		return nil, invalidf("%.80q is not the hash of a tree", hash)
	}
	t := &Tree{
		hash:     hash,
		source:   source,
		entries:  map[string]Entry{".": {Name: ".", Kind: KindDirectory, Listing: hash}},
		listings: map[string][]Entry{},
		objects:  map[Hash]int{},
	}
	level := []string{"."}
	for depth := 0; len(level) > 0; depth++ {
		if depth > maxDepth {
			return nil, invalidf("%.200s is over %d directories deep", level[0], maxDepth)
		}
		var err error
		level, err = t.readLevel(level)
		if err != nil {
			return nil, err
		}
	}
	return t, t.checkLinks()
}

// readLevel reads some directories with one fetch, and returns the directories in them.
func (t *Tree) readLevel(dirs []string) (below []string, err error) {
	var hashes []Hash
	for _, dir := range dirs {
		hashes = append(hashes, t.entries[dir].Listing)
	}
	found, err := t.source(hashes)
	if err != nil {
		return nil, err
	}
	for i, dir := range dirs {
		data, ok := found[hashes[i]]
		if !ok {
			t.absent = append(t.absent, hashes[i])
			continue
		}
		if err := t.addListing(dir, data); err != nil {
			return nil, err
		}
		for _, entry := range t.listings[dir] {
			if entry.Kind == KindDirectory {
				below = append(below, path.Join(dir, entry.Name))
			}
		}
	}
	return below, nil
}

func (t *Tree) addListing(dir string, data []byte) error {
	if len(data) > MaxObject {
		return invalidf("the directory %s has too many entries: its listing is over %d KiB", dir, MaxObject>>10)
	}
	var listing []Entry
	if err := json.Unmarshal(data, &listing); err != nil {
		return invalidf("the listing of %s cannot be read: %v", dir, err)
	}
	t.listings[dir] = listing
	t.objects[t.entries[dir].Listing] = len(data)
	t.bytes += int64(len(data))
	for i, entry := range listing {
		if err := entry.check(); err != nil {
			return invalidf("%.200q in %s: %v", entry.Name, dir, err)
		}
		if i > 0 && entry.Name <= listing[i-1].Name {
			return invalidf("the listing of %s is out of order, or repeats %.200q", dir, entry.Name)
		}
		t.entries[path.Join(dir, entry.Name)] = entry
		t.bytes += entry.Size
		for n, chunk := range entry.Chunks {
			t.objects[chunk] = int(min(entry.Size-int64(n)*chunkSize, chunkSize))
		}
	}
	return checkSize(len(t.entries)-1, t.bytes)
}

func checkSize(entries int, bytes int64) error {
	if entries > MaxEntries {
		return invalidf("a tree may have %d files at most", MaxEntries)
	}
	if bytes > MaxBytes {
		return invalidf("a tree may hold %d MiB at most", MaxBytes>>20)
	}
	return nil
}

func (e Entry) check() error {
	switch {
	case e.Name == "" || e.Name == "." || e.Name == ".." || strings.ContainsAny(e.Name, "/\x00") || len(e.Name) > 255:
		return InvalidError("this is not the name of a file")
	case !utf8.ValidString(e.Name):
		return InvalidError("the name is not UTF-8")
	case strings.EqualFold(e.Name, ".git"):
		return InvalidError("a tree holds no .git")
	case e.Size < 0 || e.Size > MaxBytes || int64(len(e.Chunks)) != (e.Size+chunkSize-1)/chunkSize:
		return InvalidError("its size does not fit its chunks")
	case slices.ContainsFunc(e.Chunks, func(h Hash) bool { return !h.Valid() }):
		return InvalidError("a chunk's hash is malformed")
	}
	switch e.Kind {
	case KindFile, KindExecutable:
	case KindLink:
		if e.Target == "" || strings.Contains(e.Target, "\x00") {
			return InvalidError("the link has no usable target")
		}
	case KindDirectory:
		if !e.Listing.Valid() {
			return InvalidError("the listing's hash is malformed")
		}
	default:
		return invalidf("its kind, %.20q, is unknown", e.Kind)
	}
	return nil
}

// Hash identifies the tree's whole content.
func (t *Tree) Hash() Hash { return t.hash }

// Objects returns the hashes of the tree's objects, as far as its listings have been read.
func (t *Tree) Objects() []Hash {
	hashes := slices.AppendSeq(slices.Clone(t.absent), maps.Keys(t.objects))
	slices.Sort(hashes)
	return slices.Compact(hashes)
}

// Wants reports whether an object belongs to the tree, and has the size that the tree gives it.
func (t *Tree) Wants(hash Hash, data []byte) bool {
	size, ok := t.objects[hash]
	return ok && size == len(data)
}
