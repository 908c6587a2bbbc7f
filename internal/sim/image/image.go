// Package image stands in for an engine's container image, so that InferenceX's
// own launch scripts can run unchanged on a host without GPUs.
//
// The scripts kill and install things, so each job is confined by bubblewrap: it
// has the host's /usr read-only, the job's mounts, and no network. Bash, Python
// and the usual tools are the real ones. Engines, load generators, installers and
// vendor tools are stand-ins, which take any flags, since no list could keep up
// with the scripts. What they report is simulated.
package image

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"gpusweep/internal/sim"
)

const (
	// bubblewrapVariable, set to the path of bwrap, makes a simulated host's enroot start this image.
	bubblewrapVariable = "SIMFLEET_BWRAP"
	// insideVariable is set in the image.
	insideVariable = "SIMFLEET_IN_IMAGE"

	binDir       = "/simfleet/bin"
	executable   = "/simfleet/simfleet"
	sitePackages = "/simfleet/site-packages"
	// shmSize is what a simulated host claims to have. Scripts check it, and the stand-ins use none of it.
	shmSize = 1500e9
	// initName is the image's entrypoint.
	initName = "image-init"
)

// tools returns the programs of the image.
func tools() map[string]sim.Tool {
	return map[string]sim.Tool{
		"vllm": serveSubcommand, "sglang": serveSubcommand, "trtllm-serve": serveTensorRT, "mpirun": mpirun,
		"vllm-router": router, "lmcache": lmcache, "mooncake_master": idle,
		"python": python, "python3": python, "uv": uv, "aiperf": aiperf, "hf": hf,
		"pip": succeed, "pip3": succeed, "apt-get": succeed, "git": git,
		"nvidia-smi": nvidiaSMI, "amd-smi": amdSMI, "rocm-smi": rocmSMI, "sleep": sleep,
		initName: initialize,
	}
}

// Enable makes the stand-in for enroot start this image, in this process's children.
func Enable() error {
	path, err := exec.LookPath("bwrap")
	if err != nil {
		return fmt.Errorf("the scripts need bubblewrap: %w", err)
	}
	return os.Setenv(bubblewrapVariable, path)
}

// Tool returns the image's stand-in for a program, or nil if there is none where this process runs.
func Tool(name string) sim.Tool {
	switch {
	case os.Getenv(insideVariable) != "":
		return tools()[name]
	case name == "enroot" && os.Getenv(bubblewrapVariable) != "":
		return enroot
	}
	return nil
}

func enroot(ctx context.Context, args []string) error {
	if len(args) == 0 || args[0] != "start" {
		return sim.Tools["enroot"](ctx, args)
	}
	separator := slices.Index(args, "--")
	if separator < 0 || len(args) < separator+3 {
		return errors.New("usage: enroot start [OPTIONS] -- CONTAINER COMMAND")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	argv := slices.Concat(
		[]string{os.Getenv(bubblewrapVariable)},
		rootFS(self),
		mounts(args[:separator]),
		[]string{"--size", strconv.Itoa(shmSize), "--tmpfs", "/dev/shm"},
		[]string{"--", binDir + "/" + initName},
		args[separator+2:],
	)
	return syscall.Exec(argv[0], argv, os.Environ())
}

// rootFS returns the options that make the image's files.
func rootFS(self string) []string {
	options := []string{
		"--unshare-all", "--proc", "/proc", "--dev", "/dev", "--chdir", "/",
		"--dir", "/tmp", "--dir", "/root", "--ro-bind", self, executable,
		"--setenv", insideVariable, "1", "--setenv", "HOME", "/root", "--unsetenv", "TMPDIR",
		"--setenv", "PATH", binDir + ":/usr/bin:/bin", "--setenv", "SIMFLEET_HOME", "/simfleet",
		"--setenv", "PYTHONPATH", sitePackages,
	}
	for _, path := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/hosts"} {
		options = append(options, "--ro-bind-try", path, path)
	}
	options = append(options, "--tmpfs", "/usr/local")
	for _, name := range slices.Sorted(maps.Keys(tools())) {
		// The scripts tell the vendor by which tool is there, and the host has only its own.
		if _, err := os.Stat(os.Getenv("PATH") + "/" + name); err == nil || !strings.HasSuffix(name, "-smi") {
			options = append(options, "--symlink", executable, binDir+"/"+name)
		}
	}
	return options
}

// initialize makes the files that scripts look for or patch, and then runs the job.
func initialize(_ context.Context, argv []string) error {
	for path, content := range map[string]string{
		"/sys/class/infiniband/mlx5_0/ports/1/state":                                "4: ACTIVE\n",
		"/sgl-workspace/sglang/python/sglang/srt/managers/multi_tokenizer_mixin.py": "",
		sitePackages + "/vllm/__init__.py":                                          "",
		sitePackages + "/aiter/__init__.py":                                         "",
	} {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return replaceWith(argv)
}

// mounts turns enroot's --mount FROM:TO:TYPE:OPTIONS into bubblewrap's options.
func mounts(args []string) (options []string) {
	for i, arg := range args[:len(args)-1] {
		fields := strings.Split(args[i+1], ":")
		if arg != "--mount" || len(fields) < 4 {
			continue
		}
		switch {
		case fields[2] == "tmpfs":
			options = append(options, "--tmpfs", fields[1])
		case slices.Contains(strings.Split(fields[3], ","), "ro"):
			options = append(options, "--ro-bind", fields[0], fields[1])
		default:
			options = append(options, "--bind", fields[0], fields[1])
		}
	}
	return options
}

// option returns the value of the last of some options, in the form "--name value" or "--name=value".
func option(args []string, names ...string) (value string) {
	for i, arg := range args {
		name, attached, hasValue := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, strings.ReplaceAll(name, "_", "-")):
		case hasValue:
			value = attached
		case i+1 < len(args):
			value = args[i+1]
		}
	}
	return value
}

func succeed(_ context.Context, args []string) error {
	fmt.Println("Simulating", strings.Join(args, " "))
	return nil
}

func idle(ctx context.Context, _ []string) error {
	<-ctx.Done()
	return nil
}
