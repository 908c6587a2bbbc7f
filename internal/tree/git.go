package tree

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"gpusweep/internal/git"
)

// submoduleMode is how Git's index marks a submodule.
const submoduleMode = "160000"

// A repository is a directory whose files Git can list.
type repository struct{ git.Repo }

// openRepository gives a plain directory an empty repository, so that its
// .gitignore files count as they would in a clone. The caller calls release.
func openRepository(ctx context.Context, dir string) (r repository, release func(), err error) {
	if isClone(dir) {
		return repository{git.Repo{Dir: dir, GitDir: filepath.Join(dir, ".git")}}, func() {}, nil
	}
	scratch, err := os.MkdirTemp("", "gpusweep-git-")
	if err != nil {
		return r, nil, err
	}
	release = func() { os.RemoveAll(scratch) }
	r = repository{git.Repo{Dir: dir, GitDir: scratch}}
	if _, err := r.Line(ctx, "init", "--quiet"); err != nil {
		release()
		return r, nil, err
	}
	return r, release, nil
}

// listEnclosed lists a directory as the clone that it lies in does. The listing is empty if
// there is no such clone, or if that ignores the directory whole and so says nothing of its files.
func listEnclosed(ctx context.Context, dir string) (listing, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	for above := dir; !isClone(above); above = filepath.Dir(above) {
		if above == filepath.Dir(above) {
			return nil, nil
		}
	}
	return repository{git.Repo{Dir: dir}}.list(ctx)
}

// listAlone lists a directory without regard to any clone around it.
func listAlone(ctx context.Context, dir string) (listing, error) {
	repo, release, err := openRepository(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer release()
	return repo.list(ctx)
}

func isClone(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// A listing has the paths that are tracked or at least not ignored. A tracked file may have been deleted since.
type listing map[string]listed

type listed struct {
	tracked bool
	// commit is set on a submodule, and is the one in Git's index.
	commit string
}

func (r repository) list(ctx context.Context) (listing, error) {
	tracked, err := r.List(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return nil, err
	}
	paths := listing{}
	for _, line := range tracked {
		header, name, _ := strings.Cut(line, "\t")
		entry := listed{tracked: true}
		if fields := strings.Fields(header); len(fields) > 1 && fields[0] == submoduleMode {
			entry.commit = fields[1]
		}
		paths[name] = entry
	}
	untracked, err := r.List(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	for _, name := range untracked {
		paths[strings.TrimSuffix(name, "/")] = listed{} // a nested clone is listed as a directory
	}
	delete(paths, "./") // the directory itself, if the clone around it takes it for a submodule
	delete(paths, ".")
	return paths, nil
}

// commit returns the commit that is checked out, with Dirty after it if any file differs.
func (r repository) commit(ctx context.Context) (string, error) {
	head, err := r.Line(ctx, "rev-parse", "HEAD")
	if err != nil {
		return "", err
	}
	changes, err := r.Line(ctx, "--no-optional-locks", "status", "--porcelain")
	if err != nil {
		return "", err
	}
	if changes != "" {
		return head + Dirty, nil
	}
	return head, nil
}
