package sandbox

import (
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/agent/runner"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

func example(kind job.SandboxKind) *launch {
	c := Config{Kind: kind, Env: []string{"LICENCE=hush"}, Mounts: []Mount{{"/certs", "/etc/ssl", true}}, CacheDir: "/cache", Args: []string{"--own"}}
	site := runner.Site{ModelsDir: "/models", DatasetsDir: "/models", StagedDirs: []string{"/scratch"}}
	return c.launch(&Sandbox{Kind: kind, Name: "box", Squash: "/sq/i.sqsh"}, "/bin/agent", "/a", "org/i:1", site)
}

func TestCommands(t *testing.T) {
	t.Setenv("HF_TOKEN", "hush")
	with := func(devices ...string) func(string) bool {
		return func(path string) bool { return slices.Contains(devices, path) }
	}
	for name, tc := range map[string]struct{ argv, want []string }{
		"docker on NVIDIA": {example(Docker).container("i", with("/dev/nvidiactl", "/dev/infiniband")), []string{
			"--init", "--ipc=host", "--gpus=all", "--device=/dev/infiniband", "--ulimit=memlock=-1", "--volume /certs:/etc/ssl:ro", "--volume /scratch:/scratch:ro",
			"--env HF_TOKEN ", "--env LICENCE ", "--own -- i exec /a",
		}},
		"podman on NVIDIA": {example(Podman).container("i", with("/dev/nvidiactl")), []string{"--device=nvidia.com/gpu=all"}},
		"docker on AMD":    {example(Docker).container("i", with("/dev/kfd")), []string{"--device=/dev/kfd --device=/dev/dri --group-add=video", "--cap-add=SYS_PTRACE"}},
		"enroot": {example(Enroot).enroot(), []string{
			"enroot start --root --rw --rc /a/enroot.rc", "--mount /scratch:/scratch:none:x-create=auto,rbind,ro", "--env LICENCE ", "--env HOME=/root --own -- box /gpusweep/agent exec /a",
		}},
		"pyxis": {example(Pyxis).pyxis(), []string{
			"--container-image=/sq/i.sqsh", "--container-mounts=/bin/agent:/gpusweep/agent:ro,/a:/a,", ",/models:/models,/scratch:/scratch:ro,/cache/org_i_1:/cache/org_i_1 ",
			"HF_TOKEN,LICENCE,", "--no-container-entrypoint", "--own /gpusweep/agent exec /a",
		}},
	} {
		line := strings.Join(tc.argv, " ")
		if testrig.WantText(t, line, tc.want...); strings.Contains(line, "hush") {
			t.Errorf("%s shows a secret: %s", name, line)
		}
	}
}

func TestBothSpellingsOfAnImage(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	for image, want := range map[string]string{
		"nvcr.io#nvidia/vllm:1": "nvcr.io#nvidia/vllm:1", "nvcr.io/nvidia/vllm:1": "nvcr.io#nvidia/vllm:1",
		"vllm/vllm-openai": "vllm/vllm-openai:latest", "host:5000/i:1@" + digest: "host:5000#i:" + digest,
	} {
		if got, err := enrootURI(image); err != nil || got != "docker://"+want {
			t.Errorf("%s: %s, %v", image, got, err)
		}
	}
}
