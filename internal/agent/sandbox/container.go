package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"os/user"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/process"
)

// container returns the command of Docker or Podman. Sharing the host's IPC
// gives the job all of /dev/shm, so no size is set.
func (l *launch) container(image string, exists func(string) bool) []string {
	argv := []string{string(l.Kind), "run", "--name", l.Name, "--init", "--network=host", "--ipc=host", "--entrypoint", agentInside}
	for _, m := range l.mounts {
		argv = append(argv, "--volume", m.String())
	}
	for _, name := range l.names() {
		argv = append(argv, "--env", name)
	}
	if l.offline {
		argv = append(argv, "--pull=never")
	}
	return slices.Concat(argv, l.deviceArgs(exists), l.args, []string{"--", image, "exec", string(l.dir)})
}

// engineImage spells the image for the engine. Podman has no default registry, so what it must pull gets its full name.
func (l *launch) engineImage(ctx context.Context) string {
	image := strings.Replace(l.image, "#", "/", 1)
	if ref, err := job.ParseImage(image); err == nil && l.Kind == Podman {
		if _, err := process.Output(ctx, engineTimeout, Podman, "image", "exists", image); err != nil {
			return ref.String()
		}
	}
	return image
}

// deviceArgs gives the container the host's GPUs, and its RDMA devices if it has any.
func (l *launch) deviceArgs(exists func(string) bool) (args []string) {
	switch {
	case exists("/dev/kfd"):
		args = []string{"--device=/dev/kfd", "--device=/dev/dri", "--group-add=video", "--security-opt=seccomp=unconfined", "--cap-add=SYS_PTRACE"}
		// By number, since the image's render group, if it has one, is another.
		if render, err := user.LookupGroup("render"); err == nil {
			args = append(args, "--group-add="+render.Gid)
		}
	case !exists("/dev/nvidiactl"):
		return nil
	case l.Kind == Podman:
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
	_, _ = process.Output(ctx, engineTimeout, string(s.Kind), "kill", s.Name)
	_, removeErr := process.Output(ctx, engineTimeout, string(s.Kind), "rm", "--force", s.Name)
	left, err := process.Output(ctx, engineTimeout, string(s.Kind), "ps", "--all", "--quiet", "--filter", "name="+s.Name)
	if len(bytes.TrimSpace(left)) > 0 {
		return fmt.Errorf("container %s cannot be removed: %w", s.Name, removeErr)
	}
	return err
}

func (c Config) engineImages(ctx context.Context) (images []job.Input) {
	out, _ := process.Output(ctx, engineTimeout, string(c.Kind), "images", "--digests", "--format", "{{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}")
	for name := range strings.FieldsSeq(string(out)) {
		if !strings.Contains(name, "<none>") {
			images = append(images, job.ImageInput(strings.TrimPrefix(name, "localhost/")))
		}
	}
	return images
}

// containerDigest returns the registry's digest or, for an image that was built here, its id.
func (s *Sandbox) containerDigest(ctx context.Context) string {
	out, err := process.Output(ctx, engineTimeout, string(s.Kind), "container", "inspect", "--format", "{{.Image}}", s.Name)
	if err != nil {
		return ""
	}
	id := strings.TrimSpace(string(out))
	out, _ = process.Output(ctx, engineTimeout, string(s.Kind), "image", "inspect", "--format", "{{range .RepoDigests}}{{.}} {{end}}", id)
	if names := strings.Fields(string(out)); len(names) > 0 {
		_, id, _ = strings.Cut(names[0], "@")
	}
	return "sha256:" + strings.TrimPrefix(id, "sha256:")
}
