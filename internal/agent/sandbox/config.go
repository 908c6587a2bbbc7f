package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/runner"
	"gpusweep/internal/job"
	"gpusweep/internal/process"
)

const (
	agentInside   = "/gpusweep/agent"
	engineTimeout = 2 * time.Minute
)

// Config is a host's choice of sandbox.
type Config struct {
	Kind job.SandboxKind
	// Args are further arguments to docker run, podman run, enroot start or srun.
	Args   []string
	Mounts []Mount
	// Env is given to every job, as NAME=VALUE.
	Env []string
	// CacheDir keeps compiled kernels from one job to the next.
	CacheDir string
	// SquashDir keeps the images of enroot and pyxis.
	SquashDir string
}

// A Mount shows a path of the host in the sandbox.
type Mount struct {
	From, To string
	ReadOnly bool
}

// ParseMount reads FROM[:TO][:ro].
func ParseMount(text string) (m Mount, _ error) {
	paths, readOnly := strings.CutSuffix(text, ":ro")
	from, to, _ := strings.Cut(paths, ":")
	if m = (Mount{from, cmp.Or(to, from), readOnly}); !filepath.IsAbs(m.From) || !filepath.IsAbs(m.To) || strings.Contains(to, ":") {
		return m, fmt.Errorf("mount %q is not /FROM[:/TO][:ro]", text)
	}
	return m, nil
}

func (m Mount) String() string {
	if m.ReadOnly {
		return m.From + ":" + m.To + ":ro"
	}
	return m.From + ":" + m.To
}

// Check returns why the sandbox would not start, or nil.
func (c Config) Check(ctx context.Context) (err error) {
	if c.Kind == Process {
		return nil
	}
	for _, m := range c.Mounts {
		if _, err := os.Stat(m.From); err != nil {
			return fmt.Errorf("a mount is missing: %w", err)
		}
	}
	if c.Kind == Docker || c.Kind == Podman {
		_, err = process.Output(ctx, engineTimeout, string(c.Kind), "ps", "--quiet")
		return err
	}
	if _, err = process.Output(ctx, engineTimeout, Enroot, "list"); err == nil && c.Kind == Pyxis {
		err = checkPyxis(ctx)
	}
	return err
}

// Images lists those that need no download. What cannot be listed is left out.
func (c Config) Images(ctx context.Context) []job.Input {
	switch c.Kind {
	case Docker, Podman:
		return c.engineImages(ctx)
	case Enroot, Pyxis:
		return c.squashImages()
	}
	return nil
}

// A launch is what every kind of sandbox is given.
type launch struct {
	*Sandbox
	agent, image string
	dir          rundir.Dir
	args         []string
	mounts       []Mount
	// env is added to the agent's own.
	env     []string
	offline bool
}

func (c Config) launch(s *Sandbox, agent string, dir rundir.Dir, image string, site runner.Site) *launch {
	l := &launch{Sandbox: s, agent: agent, image: image, dir: dir, args: c.Args, offline: site.NoDownloads}
	// Directories keep their paths, and InferenceX's scripts expect /workspace.
	l.mounts = []Mount{{agent, agentInside, true}, {string(dir), string(dir), false}, {dir.Path(rundir.WorkspaceDir), "/workspace", false}}
	share := func(readOnly bool, paths ...string) {
		for _, path := range paths {
			if path != "" && !slices.ContainsFunc(l.mounts, func(m Mount) bool { return m.To == path }) {
				l.mounts = append(l.mounts, Mount{path, path, readOnly})
			}
		}
	}
	l.mounts = append(l.mounts, c.Mounts...)
	share(false, site.ModelsDir, site.DatasetsDir)
	share(true, append([]string{site.InferenceXDir}, site.StagedDirs...)...)
	if c.Kind != Process {
		l.env = []string{"HF_HOME=" + site.HubDir()}
	}
	if c.CacheDir != "" {
		// Each image has its own, so that no job runs kernels that another engine compiled.
		cache := filepath.Join(c.CacheDir, flatName(image))
		share(false, cache)
		for _, name := range []string{"VLLM_CACHE_ROOT", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "AIPERF_DATASET_MMAP_CACHE_DIR"} {
			l.env = append(l.env, name+"="+filepath.Join(cache, strings.ToLower(name)))
		}
	}
	l.env = slices.Concat(l.env, c.Env, []string{nameVar + "=" + s.Name})
	return l
}

// flatName is the name that InferenceX gives an image's file, which lets the two share a cache.
var flatName = strings.NewReplacer("/", "_", ":", "_", "@", "_", "#", "_").Replace

// passedOn matches the host's variables that a job needs.
var passedOn = regexp.MustCompile(`^(HF_(TOKEN|ENDPOINT)|PIP_\w+|MODAL_\w+|(?i:https?_proxy|no_proxy))=`)

// names lists the variables that a container gets. Only their names go on a
// command line, so no secret shows in a process listing.
func (l *launch) names() (names []string) {
	for _, entry := range append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return !passedOn.MatchString(entry) }), l.env...) {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// command returns what leads the sandbox. It stays in the foreground, so that
// the engine's own errors land in the runner's log.
func (l *launch) command(ctx context.Context) ([]string, error) {
	if l.Kind == Process {
		return []string{l.agent, "exec", string(l.dir)}, nil
	}
	l.dir.Alive() // makes the lock file, which root inside would make unreadable to us
	for _, m := range l.mounts {
		if !m.ReadOnly && !exists(m.From) {
			if err := os.MkdirAll(m.From, 0o755); err != nil {
				return nil, err
			}
		}
	}
	switch l.Kind {
	case Enroot:
		// The script takes the place of the image's entrypoint, and starts in the attempt's directory.
		return l.afterImport(l.enroot()), os.WriteFile(l.dir.Path(rcFile), []byte(`cd "$3" && exec "$@"`+"\n"), 0o755)
	case Pyxis:
		return l.afterImport(l.pyxis()), nil
	}
	return l.container(l.engineImage(ctx), exists), nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
