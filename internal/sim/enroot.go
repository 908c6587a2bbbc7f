package sim

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// enroot isolates nothing. It keeps images and root file systems as files, and runs commands on the host.
func enroot(_ context.Context, args []string) error {
	flags := newFlags("enroot", []string{"rc"}, []string{"root", "rw", "force"})
	output, name := flags.String("output", "", ""), flags.String("name", "", "")
	mounts, _ := flags.StringArray("mount", nil, ""), flags.StringArray("env", nil, "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	data := filepath.Join(filepath.Dir(sitePackages()), "enroot")
	switch subject := flags.Arg(1); flags.Arg(0) {
	case "digest":
		fmt.Printf("sha256:%x\n", sha256.Sum256([]byte(subject)))
		return nil
	case "import":
		fmt.Println("Simulating an import of", subject)
		return writeFile(*output, []byte("hsqs simulated"))
	case "create":
		image, err := os.ReadFile(subject)
		return errors.Join(err, writeFile(filepath.Join(data, *name), image))
	case "list":
		entries, _ := os.ReadDir(data) // none before the first create
		for _, e := range entries {
			fmt.Println(e.Name())
		}
		return nil
	case "remove":
		time.Sleep(300 * time.Millisecond) // a real one takes long enough to be interrupted
		return os.Remove(filepath.Join(data, subject))
	case "start", "exec":
		if _, err := os.Stat(filepath.Join(data, subject)); flags.NArg() < 3 || err != nil && flags.Arg(0) == "start" {
			return errors.Join(errors.New("expected a container and a command"), err)
		}
		argv := flags.Args()[2:]
		for _, mount := range *mounts {
			if fields := strings.Split(mount, ":"); len(fields) > 1 && fields[1] == argv[0] {
				argv[0] = fields[0]
			}
		}
		return syscall.Exec(argv[0], argv, os.Environ())
	}
	return errors.New("this stand-in has digest, import, create, list, remove, start and exec")
}
