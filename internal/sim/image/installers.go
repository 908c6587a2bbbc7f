package image

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/sim"
)

// onlyImports matches a program that checks that a package is installed.
var onlyImports = regexp.MustCompile(`^((import [\w., ]+|from [\w.]+ import [\w, ]+);? *)+$`)

// python stands in for the programs that need GPUs or the network. The rest, such
// as InferenceX's aggregation and validation, run on the host's own Python.
func python(ctx context.Context, args []string) error {
	if len(args) > 0 && args[0] == "-u" {
		args = args[1:]
	}
	switch {
	case len(args) > 0 && path.Base(args[0]) == "benchmark_serving.py":
		return fixedClient(ctx, args[1:])
	case len(args) == 2 && args[0] == "-c" && onlyImports.MatchString(args[1]):
		return nil
	case len(args) > 1 && args[0] == "-m":
		switch args[1] {
		case "sglang.launch_server", "atom.entrypoints.openai_server":
			return serve(ctx, args[2:])
		case "sglang_router.launch_router":
			return router(ctx, args[2:])
		case "pip", "py_compile": // the second checks patches to an engine that is not there
			return succeed(ctx, args[1:])
		case "venv":
			return makeEnvironment(args[len(args)-1])
		case "lm_eval":
			return sim.Tools["python3"](ctx, args)
		}
	}
	return replaceWith(append([]string{"/usr/bin/python3"}, args...))
}

func uv(ctx context.Context, args []string) error {
	if len(args) > 1 && args[0] == "venv" {
		return makeEnvironment(args[len(args)-1])
	}
	return succeed(ctx, args)
}

// makeEnvironment makes a virtual environment that already has what the scripts install into one.
func makeEnvironment(dir string) error {
	bin := filepath.Join(dir, "bin")
	err := os.MkdirAll(bin, 0o755)
	for _, name := range []string{"python", "python3", "aiperf", "hf"} {
		err = errors.Join(err, os.Symlink(executable, filepath.Join(bin, name)))
	}
	return err
}

// hf adds to the placeholder for a model the files that some scripts look for.
func hf(ctx context.Context, args []string) error {
	err := sim.Tools["hf"](ctx, args)
	dir := option(args, "--local-dir")
	if err != nil || dir == "" || slices.Contains(args, "--dry-run") {
		return err
	}
	for name, content := range map[string]string{
		"model.safetensors":            "simulated",
		"model.safetensors.index.json": `{"weight_map": {"all": "model.safetensors"}}`,
		"tokenizer.json":               "{}",
		"tokenizer_config.json":        "{}",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return err
}

// git clones an empty directory, and does nothing else.
func git(ctx context.Context, args []string) error {
	if slices.Contains(args, "clone") {
		return os.MkdirAll(strings.TrimSuffix(path.Base(args[len(args)-1]), ".git"), 0o755)
	}
	return succeed(ctx, args)
}

// timeScale is how much faster time passes for the scripts' sleeps.
const timeScale = 50

func sleep(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("usage: sleep SECONDS")
	}
	duration, err := time.ParseDuration(strings.TrimSuffix(args[0], "s") + "s")
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-time.After(duration / timeScale):
	}
	return nil
}
