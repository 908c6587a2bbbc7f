package request

import (
	"fmt"
	"slices"
	"strings"

	"gpusweep/internal/yamlfile"
)

// A Repo is a repository that multi-node recipes come from.
type Repo string

// The repositories.
const (
	InferenceX Repo = "InferenceX"
	SrtSlurm   Repo = "srt-slurm"
)

// A Location is a file or a directory in a repository.
type Location struct {
	Repo Repo   `json:"repo" enum:"InferenceX,srt-slurm" doc:"The repository that has the file"`
	Ref  string `json:"ref,omitempty" maxLength:"200" doc:"The branch, tag or commit of srt-slurm"`
	Path string `json:"path" minLength:"1" maxLength:"1024" doc:"The path within that repository"`
}

// String names the location in messages and results.
func (l Location) String() string {
	if l.Repo == SrtSlurm {
		return fmt.Sprintf("%s@%s/%s", l.Repo, l.Ref, l.Path)
	}
	return l.Path
}

// A RepoFile is a copy of a file of a repository.
type RepoFile struct {
	Location
	Content []byte `json:"content" doc:"The file's bytes, in base64"`
}

// YAML returns the file for the YAML reader.
func (f RepoFile) YAML() yamlfile.File {
	return yamlfile.New(f.String(), f.Content)
}

// Copies is the files that a sweep keeps, which stand in for the checkouts that they came from.
type Copies []RepoFile

// Read returns the file at a location, or the files under it.
func (c Copies) Read(at Location) ([]RepoFile, error) {
	var found []RepoFile
	for _, f := range c {
		if f.Repo == at.Repo && f.Ref == at.Ref && (f.Path == at.Path || strings.HasPrefix(f.Path, at.Path+"/")) {
			found = append(found, f)
		}
	}
	return found, nil
}

// With returns the copies with more files added, each only once.
func (c Copies) With(files ...RepoFile) Copies {
	for _, file := range files {
		if !slices.ContainsFunc(c, func(f RepoFile) bool { return f.Location == file.Location }) {
			c = append(c, file)
		}
	}
	return c
}
