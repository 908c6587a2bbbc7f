// Package repo holds what the readers of InferenceX's multi-node files have in common: the files of its
// repositories, the scripts that the readers imitate, and the matching of points against their tables.
package repo

import (
	"fmt"
	"slices"
	"strings"

	"gpusweep/internal/yamlfile"
)

// A Name is a repository that multi-node recipes come from.
type Name string

// The repositories.
const (
	InferenceX Name = "InferenceX"
	SrtSlurm   Name = "srt-slurm"
)

// A Location is a file or a directory in a repository.
type Location struct {
	Repo Name   `json:"repo" enum:"InferenceX,srt-slurm" doc:"The repository that has the file"`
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

// A Checkout reads repositories.
type Checkout interface {
	// Read returns the file at a location, or the files under it. If there are none, that is no error.
	// It is an error that no checkout of the repository, or of that ref, is at hand.
	Read(Location) ([]RepoFile, error)
}

// Copies is the files that a sweep keeps, which stand in for the checkouts that they came from.
type Copies []RepoFile

// Read implements Checkout.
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

// A Reader reads the files of one row, and remembers those that the row uses.
type Reader struct {
	Checkout
	Used Copies
	// Edited lists the paths of InferenceX that the submitter's own change edits.
	Edited []string
}

// Use returns the file at a location, or nil if there is none.
func (r *Reader) Use(at Location) (*RepoFile, error) {
	files, err := r.Read(at)
	if err != nil {
		return nil, err
	}
	if len(files) != 1 || files[0].Path != at.Path {
		return nil, nil
	}
	r.Used = r.Used.With(files[0])
	return &files[0], nil
}
