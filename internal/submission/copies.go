package submission

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"gpusweep/internal/inferencex/bind"
	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/inferencex/srt"
	"gpusweep/internal/launch"
	"gpusweep/internal/request"
)

// checkouts reads from the checkouts that a request has at hand, and otherwise from its copies.
type checkouts struct {
	req *Draft
}

// Read implements repo.Checkout. Of InferenceX, only single files are ever read.
func (c checkouts) Read(at request.Location) ([]request.RepoFile, error) {
	req := c.req
	switch {
	case at.Repo == request.SrtSlurm && req.SrtSlurm != nil:
		return req.SrtSlurm.Read(at)
	case strings.HasPrefix(at.Path, bind.GeneratedDir):
		return req.Copies.Read(at)
	case at.Repo == request.InferenceX && req.Checkout != nil:
		content, err := fs.ReadFile(req.Checkout, at.Path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return []request.RepoFile{{Location: at, Content: content}}, err
	case slices.ContainsFunc(req.Copies, func(f request.RepoFile) bool { return f.Repo == at.Repo }):
		return req.Copies.Read(at)
	case at.Repo == request.SrtSlurm:
		return nil, errors.New("no --srt-slurm-dir names a clone of github.com/NVIDIA/srt-slurm")
	}
	return nil, errors.New("no --inferencex-dir names a checkout of InferenceX")
}

// CopySrtSlurm puts the files of srt-slurm that the selected rows use into the request, since the
// orchestrator cannot read the submitter's clone. Preparing the request reports what is wrong with a row.
func (req *Draft) CopySrtSlurm() {
	if req.SrtSlurm == nil {
		return
	}
	rows, _, err := req.Expand()
	if err != nil {
		return
	}
	for i := range rows {
		for _, point := range rows[i].Launches() {
			if !srt.Reads(point) {
				continue
			}
			files := &repo.Reader{Checkout: checkouts{req}}
			_, _ = srt.Reader(files, req.Image)(launch.Request{Point: point}) // only to learn which files it reads
			for _, file := range files.Used {
				if file.Repo == request.SrtSlurm {
					req.Copies = req.Copies.With(file)
				}
			}
		}
	}
}
