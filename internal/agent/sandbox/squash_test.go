package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusweep/internal/failure"
	"gpusweep/internal/testrig"
)

// A registry's outage must not count against the node or the config. The words are enroot 4.1's.
func TestAFailedImportSaysWhoseFaultItWas(t *testing.T) {
	catalog, err := failure.Load()
	testrig.Check(t, err)
	for said, want := range map[string]string{
		"curl: (7) Failed to connect to r.example.com port 443 after 0 ms: Couldn't connect to server": "registry-unavailable",
		"curl: (18) transfer closed with 512 bytes remaining to read\n[ERROR] Checksum mismatch":       "registry-unavailable",
		"curl: (22) The requested URL returned error: 503":                                             "registry-unavailable",
		"[ERROR] URL https://auth.example.com/token returned error code: 502 Bad Gateway":              "registry-unavailable",
		"[ERROR] URL https://r.example.com/v2/i/manifests/1 returned error code: 404 Not Found":        "image-not-found",
		"curl: (28) Operation timed out\ntar: lib: Cannot write: No space left on device":              "disk-full",
		"[ERROR] Command not found: mksquashfs":                                                        "container-runtime",
	} {
		dir := t.TempDir()
		t.Setenv("PATH", dir)
		t.Setenv("SAID", said)
		testrig.Check(t, os.WriteFile(filepath.Join(dir, enrootTool), []byte("#!/bin/sh\necho \"$SAID\" >&2; exit 1\n"),
			0o755))
		var log bytes.Buffer
		err := Import{Image: "r.example.com/i:1", File: filepath.Join(dir, "i.sqsh")}.Run(t.Context(), &log)
		fmt.Fprintln(&log, err)
		c := catalog.Classifier()
		testrig.Check(t, c.Read("log", &log))
		if got := c.Finding(); got.Class != want {
			t.Errorf("classed as %s, want %s:\n%s", got.Class, want, got.Excerpt)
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
