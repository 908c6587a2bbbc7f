package tree

import (
	"context"
	"os"
	"path/filepath"
	"slices"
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

func isClone(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// list returns the paths that are tracked or at least not ignored, and the commit of each submodule.
// A tracked file may have been deleted since.
func (r repository) list(ctx context.Context) (paths []string, submodules map[string]string, err error) {
	tracked, err := r.List(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return nil, nil, err
	}
	submodules = map[string]string{}
	for _, line := range tracked {
		header, name, _ := strings.Cut(line, "\t")
		paths = append(paths, name)
		if fields := strings.Fields(header); len(fields) > 1 && fields[0] == submoduleMode {
			submodules[name] = fields[1]
		}
	}
	untracked, err := r.List(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, nil, err
	}
	for _, name := range untracked {
		paths = append(paths, strings.TrimSuffix(name, "/")) // a nested clone is listed as a directory
	}
	slices.Sort(paths)
	return slices.Compact(paths), submodules, nil // a file in conflict is listed once for each side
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
