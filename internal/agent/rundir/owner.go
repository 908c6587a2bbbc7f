package rundir

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// Under Docker the runner is root, and the agent need not be. An agent cannot
// prune what root has made, so the runner hands its files back as it ends.

// ForeignFiles lists what is in the directory and has another owner than the
// directory itself. The paths are relative to it, and links are not followed.
func (d Dir) ForeignFiles() []string {
	top, err := os.Stat(string(d))
	if err != nil {
		return nil
	}
	var paths []string
	_ = fs.WalkDir(os.DirFS(string(d)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // a directory that cannot be read has been listed itself
		}
		info, err := entry.Info()
		if err == nil && owner(info).Uid != owner(top).Uid {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// HandBack gives everything in another user's directory to that user. Only root can, so for others it does nothing.
func (d Dir) HandBack() error {
	top, err := os.Stat(string(d))
	if err != nil {
		return err
	}
	if os.Geteuid() != 0 || owner(top).Uid == 0 {
		return nil
	}
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return err
	}
	defer root.Close()
	var errs []error
	for _, path := range d.ForeignFiles() {
		errs = append(errs, root.Lchown(path, int(owner(top).Uid), int(owner(top).Gid)))
	}
	return errors.Join(errs...)
}

func owner(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }
