package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
)

// srun stands in for srun with pyxis, and ends a step as they do. Every child
// has the job's environment and a session of its own; the container is removed
// after the task; and a signal to srun cancels the step, removal included.
func srun(ctx context.Context, args []string) error {
	flags := newFlags("srun",
		[]string{"nodes", "ntasks", "mpi", "cpu-bind", "export", "container-workdir", "container-env"},
		[]string{"overlap", "container-remap-root", "container-writable", "no-container-entrypoint",
			"no-container-mount-home"})
	name := flags.String("job-name", "", "")
	image := flags.String("container-image", "", "")
	mounts := flags.StringSlice("container-mounts", nil, "")
	help := flags.Bool("help", false, "")
	flags.SetInterspersed(false)
	if err := flags.Parse(args); err != nil || *help {
		fmt.Print(flags.FlagUsages())
		return err
	}
	enroot := func(args ...string) error {
		cmd := exec.CommandContext(ctx, "enroot", args...)
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Setsid: true}
		return cmd.Run()
	}
	container := "pyxis_" + *name
	err := enroot("create", "--name", container, *image)
	if err == nil {
		start := []string{"start"}
		for _, mount := range *mounts {
			start = append(start, "--mount", mount)
		}
		err = errors.Join(enroot(slices.Concat(start, []string{"--", container}, flags.Args())...),
			enroot("remove", "--force", container))
	}
	if ctx.Err() != nil {
		return errors.New("slurmstepd: error: *** STEP 1.0 ON simulated CANCELLED AT 2026-01-01T00:00:00 ***")
	}
	return err
}
