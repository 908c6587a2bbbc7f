package tree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"
)

var errIsDirectory = errors.New("is a directory")

// Open implements fs.FS. It follows links.
func (t *Tree) Open(name string) (fs.File, error) {
	entry, resolved, err := t.find("open", name)
	if err != nil {
		return nil, err
	}
	if entry.Kind == KindDirectory {
		return &openDirectory{info: info{entry}, rest: t.listings[resolved]}, nil
	}
	content, err := t.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return &openFile{info: info{entry}, Reader: bytes.NewReader(content)}, nil
}

// Stat implements fs.StatFS. It fetches nothing.
func (t *Tree) Stat(name string) (fs.FileInfo, error) {
	entry, _, err := t.find("stat", name)
	if err != nil {
		return nil, err
	}
	return info{entry}, nil
}

// ReadFile implements fs.ReadFileFS.
func (t *Tree) ReadFile(name string) ([]byte, error) {
	entry, _, err := t.find("read", name)
	if err != nil {
		return nil, err
	}
	if entry.Kind == KindDirectory {
		return nil, &fs.PathError{Op: "read", Path: name, Err: errIsDirectory}
	}
	chunks, err := t.source(entry.Chunks)
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	content := make([]byte, 0, entry.Size)
	for _, hash := range entry.Chunks {
		content = append(content, chunks[hash]...)
	}
	if int64(len(content)) != entry.Size {
		return nil, NotStored(t.hash)
	}
	return content, nil
}

// find is lookup with the checks and errors of io/fs. The entry keeps the name that it was asked by.
func (t *Tree) find(op, name string) (Entry, string, error) {
	if !fs.ValidPath(name) {
		return Entry{}, "", &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	entry, resolved, err := t.lookup(name)
	if err != nil {
		return Entry{}, "", &fs.PathError{Op: op, Path: name, Err: err}
	}
	entry.Name = path.Base(name)
	return entry, resolved, nil
}

// info shows an entry as an fs.FileInfo.
type info struct{ entry Entry }

func (i info) Name() string       { return i.entry.Name }
func (i info) Size() int64        { return i.entry.Size }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) IsDir() bool        { return i.entry.Kind == KindDirectory }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	switch i.entry.Kind {
	case KindDirectory:
		return fs.ModeDir | 0o755
	case KindLink:
		return fs.ModeSymlink | 0o777
	case KindExecutable:
		return 0o755
	default:
		return 0o644
	}
}

type openFile struct {
	*bytes.Reader
	info info
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f *openFile) Close() error               { return nil }

type openDirectory struct {
	info info
	rest []Entry
}

func (d *openDirectory) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *openDirectory) Close() error               { return nil }

func (d *openDirectory) Read([]byte) (int, error) {
	return 0, fmt.Errorf("%s %w", d.info.Name(), errIsDirectory)
}

func (d *openDirectory) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(d.rest) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.rest) {
		n = len(d.rest)
	}
	entries := make([]fs.DirEntry, n)
	for i := range entries {
		entries[i] = fs.FileInfoToDirEntry(info{d.rest[i]})
	}
	d.rest = d.rest[n:]
	return entries, nil
}
