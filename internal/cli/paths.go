package cli

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
)

// Paths says that some flags name files or directories. No shell sees a settings file, a
// variable or --flag=~/dir, so a leading ~ is expanded in all three, and $NAME in the file.
func Paths(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		annotate(flags, name, pathAnnotation)
	}
}

func isPath(f *pflag.Flag) bool {
	_, ok := f.Annotations[pathAnnotation]
	return ok
}

// Home returns a directory under the user's ~/.gpusweep or, for root, under
// /var/lib/gpusweep, which the unprivileged Postgres can reach.
func Home(name string) string {
	home, err := os.UserHomeDir()
	if err != nil || os.Geteuid() == 0 {
		return filepath.Join("/var/lib/gpusweep", name)
	}
	return filepath.Join(home, ".gpusweep", name)
}

// expandHomes expands the paths that have been given so far.
func expandHomes(flags *pflag.FlagSet) error {
	for _, f := range annotated(flags, pathAnnotation) {
		if err := expandHomesIn(f.Value); err != nil {
			return fmt.Errorf("--%s: %w", f.Name, err)
		}
	}
	return nil
}

func expandHomesIn(value pflag.Value) error {
	list, isList := value.(pflag.SliceValue)
	if !isList {
		path, err := expandHome(value.String())
		if err != nil {
			return err
		}
		return value.Set(path)
	}
	var paths []string
	for _, written := range list.GetSlice() {
		path, err := expandHome(written)
		if err != nil {
			return err
		}
		paths = append(paths, path)
	}
	return list.Replace(paths)
}

// homePrefix matches ~ or ~user, up to a slash or to the colon of a mount.
var homePrefix = regexp.MustCompile(`^~[^/:]*`)

// expandHome replaces a leading ~ or ~user with that home directory.
func expandHome(path string) (string, error) {
	prefix := homePrefix.FindString(path)
	if prefix == "" {
		return path, nil
	}
	home, err := homeOf(prefix[1:])
	if err != nil {
		return "", fmt.Errorf("cannot expand %s: %w", prefix, err)
	}
	return home + strings.TrimPrefix(path, prefix), nil
}

// homeOf returns a user's home directory, or for "" that of this process.
func homeOf(name string) (string, error) {
	if name == "" {
		return os.UserHomeDir()
	}
	account, err := user.Lookup(name)
	if err != nil {
		return "", err
	}
	return account.HomeDir, nil
}

// expandPath does to a path from a file what a shell would, but refuses a variable that is not set.
func expandPath(written string) (string, error) {
	path, err := expandHome(strings.TrimSpace(written))
	if err != nil {
		return "", err
	}
	path = os.Expand(path, func(name string) string {
		if name == "$" {
			return "$"
		}
		value := os.Getenv(name)
		if value == "" {
			err = errors.Join(err, fmt.Errorf("$%s is not set; write $$ for a dollar sign", name))
		}
		return value
	})
	return path, err
}

// Literal returns a flag's value as a settings file must have it, to be read back unchanged.
func Literal(f *pflag.Flag, value string) string {
	if isPath(f) {
		return strings.ReplaceAll(value, "$", "$$")
	}
	return value
}
