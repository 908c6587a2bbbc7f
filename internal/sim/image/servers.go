package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"gpusweep/internal/sim"
)

// serve stands in for every engine. It reads only the model, its name and the port,
// and serves them as vLLM's stand-in does.
func serve(ctx context.Context, args []string) error {
	model := option(args, "--model-path", "--model")
	if model == "" && len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		model = args[0]
	}
	// A real engine would download the model, which is the mistake that staging must prevent.
	if _, err := os.Stat(model + "/config.json"); err != nil {
		return fmt.Errorf("the model %q is not a local directory: %w", model, err)
	}
	name := cmp.Or(option(args, "--served-model-name"), model)
	port := cmp.Or(option(args, "--server-port"), option(args, "--port"), "8000")
	return sim.Tools["vllm"](ctx, []string{
		"serve", model, "--served-model-name", name, "--host", "127.0.0.1", "--port", port,
		"--tensor-parallel-size", "8",
	})
}

// serveTensorRT answers to the model's id, since InferenceX's scripts ask for that whatever path they serve.
func serveTensorRT(ctx context.Context, args []string) error {
	return serve(ctx, append(args, "--served-model-name", os.Getenv("MODEL")))
}

func serveSubcommand(ctx context.Context, args []string) error {
	if len(args) == 0 || args[0] != "serve" {
		return errors.New("this stand-in's only subcommand is serve")
	}
	return serve(ctx, args[1:])
}

func router(ctx context.Context, args []string) error {
	return sim.Tools["vllm-router"](ctx,
		[]string{"--port", option(args, "--port"), "--worker-urls", option(args, "--worker-urls")})
}

func lmcache(ctx context.Context, args []string) error {
	return sim.Tools["lmcache"](ctx, []string{
		"server", "--l1-size-gb", option(args, "--l1-size-gb"),
		"--port", cmp.Or(option(args, "--port"), "5555"),
		"--http-port", cmp.Or(option(args, "--http-port"), "8080"),
	})
}

// mpirun runs one rank: the first of its arguments that is a program.
func mpirun(_ context.Context, args []string) error {
	start := slices.IndexFunc(args, func(arg string) bool {
		_, err := exec.LookPath(arg)
		return err == nil
	})
	if start < 0 {
		return errors.New("mpirun was given no program")
	}
	return replaceWith(args[start:])
}

func replaceWith(argv []string) error {
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	return syscall.Exec(path, argv, os.Environ())
}
