// Package repo holds what the readers of InferenceX's multi-node files have in common: the files of its
// repositories, the scripts that the readers imitate, and the matching of points against their tables.
package repo

import "gpusweep/internal/request"

// A Checkout reads repositories.
type Checkout interface {
	// Read returns the file at a location, or the files under it. If there are none, that is no error.
	// It is an error that no checkout of the repository, or of that ref, is at hand.
	Read(request.Location) ([]request.RepoFile, error)
}

// A Reader reads the files of one row, and remembers those that the row uses.
type Reader struct {
	Checkout
	Used request.Copies
	// Edited lists the paths of InferenceX that the submitter's own change edits.
	Edited []string
}

// Use returns the file at a location, or nil if there is none.
func (r *Reader) Use(at request.Location) (*request.RepoFile, error) {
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
