package staging

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
)

// etcdVersion is the release that srt-slurm gives its jobs.
const etcdVersion = "v3.5.21"

// etcdChecksums has the SHA-256 of that release's archive for each platform.
var etcdChecksums = map[string]string{
	"linux-amd64": "adddda4b06718e68671ffabff2f8cee48488ba61ad82900e639d108f2148501c",
	"linux-arm64": "95bf6918623a097c0385b96f139d90248614485e781ec9bee4768dbb6c79c53f",
}

// maxArchiveBytes is several times the size of etcd's archive, which is checked in memory before it is opened.
const maxArchiveBytes = 100 << 20

// A Release is one build of a program, in a .tar.gz archive whose checksum is known.
type Release struct {
	URL    string
	SHA256 string
	// Program is the program's path in the archive. Its directory names the version and the platform.
	Program string
}

// EtcdRelease returns etcd's own build for this host. It is static, and so runs in any image.
func EtcdRelease() (Release, error) {
	platform := runtime.GOOS + "-" + runtime.GOARCH
	checksum, known := etcdChecksums[platform]
	if !known {
		return Release{}, fmt.Errorf("no release of etcd is pinned for %s", platform)
	}
	name := "etcd-" + etcdVersion + "-" + platform
	return Release{
		URL:     "https://github.com/etcd-io/etcd/releases/download/" + etcdVersion + "/" + name + ".tar.gz",
		SHA256:  checksum,
		Program: path.Join(name, "etcd"),
	}, nil
}

// Install returns the path of a release's program, which it first downloads if the site has no copy.
func (s Site) Install(ctx context.Context, release Release) (string, error) {
	program := filepath.Join(s.ModelsDir, ".programs", release.Program)
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	if s.NoDownloads {
		return "", errors.New("downloads are off on this host")
	}
	lock, err := Lock(ctx, program)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(program); err == nil { // another host has fetched it meanwhile
		return program, nil
	}

	archive, err := release.download(ctx)
	if err != nil {
		return "", fmt.Errorf("failed to download %s: %w", release.URL, err)
	}
	if err := unpack(archive, release.Program, program+partialSuffix); err != nil {
		return "", fmt.Errorf("unpacking %s: %w", release.Program, err)
	}
	return program, os.Rename(program+partialSuffix, program)
}

// download returns the release's archive, if it has the right checksum.
func (r Release) download(ctx context.Context) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	archive, err := io.ReadAll(io.LimitReader(response.Body, maxArchiveBytes))
	if err != nil {
		return nil, err
	}
	if checksum := fmt.Sprintf("%x", sha256.Sum256(archive)); checksum != r.SHA256 {
		return nil, fmt.Errorf("its SHA-256 is %s, and should be %s", checksum, r.SHA256)
	}
	return archive, nil
}

// unpack writes the program that has the given name in a .tar.gz archive.
func unpack(archive []byte, name, to string) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return err
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return os.ErrNotExist
		}
		if err != nil {
			return err
		}
		if header.Name != name {
			continue
		}
		program, err := io.ReadAll(files)
		if err != nil {
			return err
		}
		return os.WriteFile(to, program, 0o755)
	}
}
