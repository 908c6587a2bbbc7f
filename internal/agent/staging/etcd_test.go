package staging_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"gpusweep/internal/agent/staging"
	"gpusweep/internal/failure"
	"gpusweep/internal/testrig"
)

// serveRelease serves an archive that is laid out as etcd's, and counts its downloads.
func serveRelease(t *testing.T) (staging.Release, *atomic.Int64) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	testrig.Check(t, files.AddFS(fstest.MapFS{
		"etcd-v1/README.md": {Data: []byte("etcd")},
		"etcd-v1/etcd":      {Data: []byte("#!/bin/sh\necho the server\n")},
		"etcd-v1/etcdctl":   {Data: []byte("#!/bin/sh\necho the client\n")},
	}))
	testrig.Check(t, files.Close())
	testrig.Check(t, zipped.Close())

	var downloads atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("down") {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		downloads.Add(1)
		_, _ = w.Write(archive.Bytes())
	}))
	t.Cleanup(server.Close)
	checksum := fmt.Sprintf("%x", sha256.Sum256(archive.Bytes()))
	return staging.Release{URL: server.URL, SHA256: checksum, Program: "etcd-v1/etcd"}, &downloads
}

func TestHostsThatShareADirectoryDownloadAReleaseOnce(t *testing.T) {
	release, downloads := serveRelease(t)
	site := staging.Site{ModelsDir: t.TempDir()}
	var hosts sync.WaitGroup
	for range 4 {
		hosts.Go(func() {
			if _, err := site.Install(t.Context(), release); err != nil {
				t.Error(err)
			}
		})
	}
	hosts.Wait()

	site.NoDownloads = true
	program, err := site.Install(t.Context(), release)
	testrig.Check(t, err)
	output, err := exec.Command(program).Output()
	testrig.Check(t, err)
	testrig.WantText(t, string(output), "the server")
	if downloads.Load() != 1 {
		t.Errorf("the archive was downloaded %d times, want once", downloads.Load())
	}
	if models := site.Models(); len(models) > 0 {
		t.Errorf("the program counts as the models %v", models)
	}
}

func TestAFailedInstallLeavesNoProgram(t *testing.T) {
	good, _ := serveRelease(t)
	tests := map[string]staging.Release{
		"and should be 00":        {URL: good.URL, SHA256: "00", Program: good.Program},
		"503 Service Unavailable": {URL: good.URL + "?down", SHA256: good.SHA256, Program: good.Program},
		"file does not exist":     {URL: good.URL, SHA256: good.SHA256, Program: "etcd-v2/etcd"},
	}
	for want, release := range tests {
		site := staging.Site{ModelsDir: t.TempDir()}
		_, err := site.Install(t.Context(), release)
		testrig.WantError(t, err, want)

		site.NoDownloads = true
		_, err = site.Install(t.Context(), release)
		testrig.WantError(t, err, "downloads are off")
	}
}

func TestAnOutageOfAReleasesServerBlamesNoNode(t *testing.T) {
	release, _ := serveRelease(t)
	release.URL += "?down"
	_, outage := staging.Site{ModelsDir: t.TempDir()}.Install(t.Context(), release)
	catalog, err := failure.Load()
	testrig.Check(t, err)
	for _, message := range []string{
		fmt.Sprint(outage),
		`failed to download https://example.com/etcd.tar.gz: dial tcp: lookup example.com on 10.0.0.2:53: no such host`,
	} {
		if class := catalog.Classifier().Explain(message).Class; class != "registry-unavailable" {
			t.Errorf("%q is classed as %s, want registry-unavailable", message, class)
		}
	}
}
