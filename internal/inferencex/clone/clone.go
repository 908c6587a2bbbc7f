// Package clone reads srt-slurm's files from the directories that a user names. Rows need different
// refs of it, so a Git clone is read at the ref that is asked for, whatever it has checked out.
// A plain directory is read as it is.
package clone

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"gpusweep/internal/git"
	"gpusweep/internal/request"
)

const (
	// maxBytes is the most that one read may return. srt-slurm's whole configs/ is about 1 MB.
	maxBytes = 64 << 20
	// maxPlainFileBytes is the largest file that is read as part of a plain directory.
	maxPlainFileBytes = 1 << 20
)

// Dirs is a list of checkouts, of which the first that has a file supplies it. It is a
// repo.Checkout, and is safe for concurrent use.
type Dirs struct {
	ctx  context.Context // bounds the calls of git
	dirs []dir

	mu    sync.Mutex
	cache map[request.Location][]request.RepoFile
}

type dir struct {
	path string
	// gitDir is empty for a plain directory.
	gitDir string
	// commits has the commit of each ref that has been looked up, or "" if the clone lacks it.
	commits map[string]string
}

// Open checks that each path is a directory.
func Open(ctx context.Context, paths []string) (*Dirs, error) {
	dirs := &Dirs{ctx: ctx, cache: map[request.Location][]request.RepoFile{}}
	for _, path := range paths {
		d := dir{path: path, commits: map[string]string{}}
		if _, err := os.ReadDir(path); err != nil {
			return nil, err
		}
		switch {
		case exists(path, ".git"):
			d.gitDir = filepath.Join(path, ".git")
		case exists(path, "HEAD") && exists(path, "objects"):
			d.gitDir = path
		case !exists(path, "recipes") && !exists(path, "configs"):
			return nil, fmt.Errorf("%s is not a Git clone, and has neither recipes/ nor configs/", path)
		}
		dirs.dirs = append(dirs.dirs, d)
	}
	return dirs, nil
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// Read implements repo.Checkout.
func (d *Dirs) Read(at request.Location) ([]request.RepoFile, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if files, ok := d.cache[at]; ok {
		return files, nil
	}
	hasRef := false
	var files []request.RepoFile
	for i := 0; i < len(d.dirs) && len(files) == 0; i++ {
		var err error
		files, err = d.dirs[i].read(d.ctx, at)
		if errors.Is(err, errNoRef) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s from %s: %w", at.Path, d.dirs[i].path, err)
		}
		hasRef = true
	}
	if !hasRef {
		return nil, fmt.Errorf("no --srt-slurm-dir has the ref %s; give a full clone, with its branches and tags", at.Ref)
	}
	d.cache[at] = files
	return files, nil
}

var (
	errNoRef    = errors.New("the clone has no such ref")
	errTooLarge = fmt.Errorf("it is over the limit of %d MiB", maxBytes>>20)
)

func (d dir) read(ctx context.Context, at request.Location) ([]request.RepoFile, error) {
	if d.gitDir == "" {
		return d.readPlain(at)
	}
	commit, err := d.resolve(ctx, at.Ref)
	if err != nil {
		return nil, err
	}
	listing, err := d.git().Output(ctx, "--literal-pathspecs", "ls-tree", "-r", "-z", "--long", "--full-tree", commit, "--", at.Path)
	if err != nil {
		return nil, err
	}

	var files []request.RepoFile
	var wanted strings.Builder
	total := 0
	for entry := range strings.SplitSeq(string(listing), "\x00") {
		header, path, _ := strings.Cut(entry, "\t")
		var mode, kind, object string
		var size int
		// Links and submodules have other modes than 100644 and 100755.
		if _, err := fmt.Sscan(header, &mode, &kind, &object, &size); err != nil || !strings.HasPrefix(mode, "100") {
			continue
		}
		total += size
		if total > maxBytes {
			return nil, errTooLarge
		}
		files = append(files, fileAt(at, path, make([]byte, size)))
		wanted.WriteString(object + "\n")
	}
	if len(files) == 0 {
		return nil, nil
	}
	return files, d.fill(ctx, files, wanted.String())
}

// fill reads some objects, one on each line, into files whose contents have the right sizes.
func (d dir) fill(ctx context.Context, files []request.RepoFile, objects string) error {
	output, err := d.git().Pipe(ctx, objects, "cat-file", "--batch")
	if err != nil {
		return err
	}
	// Each object comes as a header line, its content and a newline.
	batch := bufio.NewReader(bytes.NewReader(output))
	for _, file := range files {
		header, err := batch.ReadString('\n')
		if err != nil || !strings.Contains(header, " blob ") {
			return fmt.Errorf("the clone lacks the content of %s; fetch it again in full", file.Path)
		}
		if _, err := io.ReadFull(batch, file.Content); err != nil {
			return fmt.Errorf("reading %s from git: %w", file.Path, err)
		}
		_, _ = batch.Discard(1) // a newline that is missing shows at the next header
	}
	return nil
}

// pinnedMain is what srt-slurm's main was when the launchers that check it out were written. It has since moved on to
// schema 2. A clone that lacks the commit is from before then.
const pinnedMain = "c88ef731"

// resolve returns the commit of a tag, a commit's prefix, or a branch, which a fresh clone has only under origin/.
func (d dir) resolve(ctx context.Context, ref string) (string, error) {
	if _, known := d.commits[ref]; !known {
		if strings.ContainsAny(ref, "\n ") {
			return "", errNoRef
		}
		names := ref + "^{commit}\norigin/" + ref + "^{commit}\n"
		if ref == "main" {
			names = pinnedMain + "^{commit}\n" + names
		}
		output, err := d.git().Pipe(ctx, names, "cat-file", "--batch-check")
		if err != nil {
			return "", err
		}
		d.commits[ref] = ""
		for line := range strings.Lines(string(output)) {
			if fields := strings.Fields(line); len(fields) == 3 && fields[1] == "commit" {
				d.commits[ref] = fields[0]
				break
			}
		}
	}
	if d.commits[ref] == "" {
		return "", errNoRef
	}
	return d.commits[ref], nil
}

func (d dir) git() git.Repo { return git.Repo{GitDir: d.gitDir} }

func (d dir) readPlain(at request.Location) ([]request.RepoFile, error) {
	top := os.DirFS(d.path)
	if _, err := fs.Stat(top, at.Path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var files []request.RepoFile
	err := fs.WalkDir(top, at.Path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		// A checkout that has been set up keeps binaries and caches in configs/, which no plan could carry.
		if info.Size() > maxPlainFileBytes && path != at.Path {
			return nil
		}
		if info.Size() > maxBytes {
			return errTooLarge
		}
		content, err := fs.ReadFile(top, path)
		files = append(files, fileAt(at, path, content))
		return err
	})
	return files, err
}

func fileAt(under request.Location, path string, content []byte) request.RepoFile {
	under.Path = path
	return request.RepoFile{Location: under, Content: content}
}
