package job_test

import (
	"testing"

	"gpusweep/internal/job"
)

// Released agents send these texts, so the spellings are pinned.
func TestInputs(t *testing.T) {
	for _, tc := range []struct {
		input job.Input
		text  string
		model string
		image bool
	}{
		{input: job.RepoInput("model", "org/Kimi-K3"), text: "model Kimi-K3", model: "Kimi-K3"},
		{input: job.RepoInput("dataset", "org/traces"), text: "dataset traces"},
		{input: job.CachedInput("model", "org/draft"), text: "cached model org/draft"},
		{input: job.ImageInput("docker.io/vllm/vllm"), text: "image vllm/vllm:latest", image: true},
		{input: job.ImageInput("nvcr.io#nvidia/vllm:1"), text: "image nvcr.io/nvidia/vllm:1", image: true},
		{input: job.PackagesInput("install x", "org/i:1"), text: "packages to install x in image org/i:1"},
	} {
		if string(tc.input) != tc.text {
			t.Errorf("got %q, want %q", tc.input, tc.text)
		}
		if name, ok := tc.input.Model(); ok != (tc.model != "") || ok && name != tc.model {
			t.Errorf("%s: the model is %q, %v", tc.input, name, ok)
		}
		if tc.input.IsImage() != tc.image {
			t.Errorf("%s: IsImage is %v", tc.input, !tc.image)
		}
	}
}
