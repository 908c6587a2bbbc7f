package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// installProgram does for `pip install --target DIR NAME==VERSION` what pip does: it leaves DIR/bin/NAME.
func installProgram(dir, requirement string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	bin := filepath.Join(dir, "bin")
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return err
	}
	name, _, _ := strings.Cut(requirement, "==")
	return os.Symlink(self, filepath.Join(bin, name))
}

// uv makes environments, and installs nothing in them.
func uv(_ context.Context, args []string) error {
	flags := newFlags("uv", []string{"python"}, []string{"no-cache"})
	if err := flags.Parse(args); err != nil {
		return err
	}
	switch {
	case flags.NArg() == 2 && flags.Arg(0) == "venv":
		return venv(flags.Arg(1))
	case flags.NArg() > 2 && flags.Arg(0) == "pip" && flags.Arg(1) == "install":
		fmt.Println("Simulating uv pip install", strings.Join(flags.Args()[2:], " "))
		return nil
	}
	return errors.New("usage: uv venv DIR, or uv pip install PACKAGE")
}
