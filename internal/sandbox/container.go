package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"gpusweep/internal/process"
	"gpusweep/internal/runner"
)

const (
	agentInside   = "/gpusweep/agent"
	engineTimeout = 2 * time.Minute
)

// passedOn matches the host's variables that a job needs. Only their names go
// on the command line, so no secret shows in a process listing.
var passedOn = regexp.MustCompile(`^(HF_(TOKEN|ENDPOINT)|PIP_\w+|MODAL_\w+|(?i:https?_proxy|no_proxy))=`)

// Check returns why the sandbox would not start, or nil.
func (c Config) Check(ctx context.Context) (err error) {
	if c.Kind != Process {
		_, err = process.Output(ctx, engineTimeout, c.Kind, "ps", "--quiet")
	}
	return err
}

// container returns the command that runs the attempt in an image. It stays in
// the foreground, so that the engine's own errors land in the runner's log.
func (c Config) container(name, agent string, dir runner.Dir, image string, site runner.Site) (*exec.Cmd, error) {
	dir.Alive() // makes the lock file, which root inside would make unreadable to us
	args := []string{
		"run", "--name", name, "--init", "--network=host", "--ipc=host", "--entrypoint", agentInside,
		"--volume", agent + ":" + agentInside + ":ro", "--env", "HF_HOME=" + filepath.Join(site.ModelsDir, ".hub"),
	}
	// Directories keep their paths, and InferenceX's scripts expect /workspace.
	for _, mount := range [][2]string{
		{string(dir), string(dir)}, {dir.Path(runner.WorkspaceDir), "/workspace"}, {site.ModelsDir, site.ModelsDir}, {site.DatasetsDir, site.DatasetsDir},
	} {
		if err := os.MkdirAll(mount[0], 0o755); err != nil {
			return nil, err
		}
		args = append(args, "--volume", mount[0]+":"+mount[1])
	}
	if site.InferenceXDir != "" {
		args = append(args, "--volume", site.InferenceXDir+":"+site.InferenceXDir+":ro")
	}
	for _, entry := range os.Environ() {
		if m := passedOn.FindStringSubmatch(entry); m != nil {
			args = append(args, "--env", m[1])
		}
	}
	args = append(append(args, c.deviceArgs(exists)...), c.Args...)
	// Enroot writes registry#image where Docker writes registry/image, and configs use both.
	return exec.Command(c.Kind, append(args, "--", strings.Replace(image, "#", "/", 1), "exec", string(dir))...), nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// deviceArgs gives the container the host's GPUs, and its RDMA devices if it has any.
func (c Config) deviceArgs(exists func(string) bool) (args []string) {
	switch {
	case exists("/dev/kfd"):
		args = []string{"--device=/dev/kfd", "--device=/dev/dri", "--group-add=video", "--security-opt=seccomp=unconfined", "--cap-add=SYS_PTRACE"}
	case !exists("/dev/nvidiactl"):
		return nil
	case c.Kind == Podman:
		args = []string{"--device=nvidia.com/gpu=all", "--env=CUDA_DEVICE_ORDER=PCI_BUS_ID"}
	default:
		args = []string{"--gpus=all", "--env=CUDA_DEVICE_ORDER=PCI_BUS_ID"}
	}
	if exists("/dev/infiniband") {
		args = append(args, "--device=/dev/infiniband")
	}
	return append(args, "--ulimit=memlock=-1", "--ulimit=stack=67108864") // offload pins its memory
}

// removeContainer returns an error unless the container is known to be gone.
func (s *Sandbox) removeContainer() error {
	ctx := context.Background() // an agent that is stopping still finishes this
	_, _ = process.Output(ctx, engineTimeout, s.Kind, "kill", s.Name)
	_, removeErr := process.Output(ctx, engineTimeout, s.Kind, "rm", "--force", s.Name)
	left, err := process.Output(ctx, engineTimeout, s.Kind, "ps", "--all", "--quiet", "--filter", "name="+s.Name)
	if len(bytes.TrimSpace(left)) > 0 {
		return fmt.Errorf("container %s cannot be removed: %w", s.Name, removeErr)
	}
	return err
}
