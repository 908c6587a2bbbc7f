package httpapi

import (
	"context"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/tree"
)

func (s *server) treeRoutes() {
	upload := takingSubmission(operation(access.Submitter, "PUT /trees/{hash}", "upload-tree",
		"Upload part of a checkout, and learn what is still missing"))
	// An upload takes several rounds, and runs nothing. The submission that uses it is audited.
	upload.Metadata[auditedKey] = false
	route(s, upload, s.uploadTree)
}

type uploadTreeInput struct {
	Hash tree.Hash `path:"hash" pattern:"^[0-9a-f]{64}$" doc:"The SHA-256 that names the tree"`
	Body api.TreeUpload
}

func (s *server) uploadTree(ctx context.Context, in *uploadTreeInput) (*api.TreeState, error) {
	return s.control.UploadTree(ctx, in.Hash, in.Body)
}
