package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"gpusweep/internal/process"
)

// findPostgres returns the directory of a server installation. With a major
// version, it prefers the one that can open a cluster of that version.
func findPostgres(major string) (string, error) {
	home, _ := os.UserHomeDir() // without one, that pattern matches nothing
	var candidates []string
	if initdb, err := exec.LookPath("initdb"); err == nil {
		if initdb, err = filepath.EvalSymlinks(initdb); err == nil {
			candidates = append(candidates, initdb)
		}
	}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*", "/usr/pgsql-*", "/opt/homebrew/opt/postgresql*", "/usr/local/opt/postgresql*",
		"/home/linuxbrew/.linuxbrew/opt/postgresql*", "/Applications/Postgres.app/Contents/Versions/*",
		filepath.Join(home, ".gpusweep", "postgres"),
	} {
		found, _ := filepath.Glob(filepath.Join(pattern, "bin", "initdb")) // the patterns are well formed
		slices.Reverse(found)
		candidates = append(candidates, found...)
	}
	if len(candidates) == 0 {
		return "", fmt.Errorf(
			"no Postgres server is installed. Pass --database-url, or install one:\n\n  %s", installCommand())
	}
	ofVersion := regexp.MustCompile(`[/@-]` + regexp.QuoteMeta(major) + `/`)
	return filepath.Dir(candidates[max(slices.IndexFunc(candidates, ofVersion.MatchString), 0)]), nil
}

func installCommand() string {
	if runtime.GOOS == "darwin" {
		return "brew install postgresql@17"
	}
	if _, err := exec.LookPath("apt-get"); err == nil {
		return "sudo apt-get install postgresql"
	}
	return "micromamba create -y -p ~/.gpusweep/postgres -c conda-forge postgresql"
}

// An owner is who Postgres runs as. It refuses to run as root.
type owner struct {
	credential *syscall.Credential // nil for ourselves
	// shutOut says that a parent of the data directory is closed to that user, as /root is.
	shutOut bool
}

func ownerFor(dir string) (owner, error) {
	if os.Geteuid() != 0 {
		return owner{}, nil
	}
	u, err := user.Lookup("postgres")
	if err != nil {
		if u, err = user.Lookup("nobody"); err != nil {
			return owner{}, errors.New("there is no user postgres or nobody to run Postgres as, and it refuses root")
		}
	}
	uid, uidErr := strconv.ParseInt(u.Uid, 10, 64)
	gid, gidErr := strconv.ParseInt(u.Gid, 10, 64)
	o := owner{credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	o.noteParents(dir)
	return o, cmp.Or(uidErr, gidErr)
}

func (o *owner) noteParents(path string) {
	for parent := filepath.Dir(path); parent != filepath.Dir(parent); parent = filepath.Dir(parent) {
		if info, err := os.Stat(parent); err == nil && info.Mode()&0o001 == 0 {
			o.shutOut = true
		}
	}
}

// makeDir makes a directory that only the owner can enter.
func (o owner) makeDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil || o.credential == nil {
		return err
	}
	return os.Chown(dir, int(o.credential.Uid), int(o.credential.Gid))
}

func (o owner) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: o.credential}
	// Postgres reads PG* variables that are meant for other clusters, and on
	// macOS it will not start without a locale.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	o.noteParents(path)
	if o.credential != nil && o.shutOut {
		process.IgnorePermissions(cmd.SysProcAttr)
	}
	return cmd
}
