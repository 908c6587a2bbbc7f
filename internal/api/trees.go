package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"gpusweep/internal/tree"
)

// A TreeUpload is one round of uploading a tree. The first round has no pack.
type TreeUpload struct {
	Pack []byte `json:"pack,omitempty" doc:"Objects that the last round asked for: each after its length as a varint, and all compressed with zstd"`
}

// A TreeState answers a round of an upload.
type TreeState struct {
	Missing []tree.Hash `json:"missing" doc:"Objects to send next. The tree is whole when there are none"`
}

// UploadTree sends the parts of a snapshot that the orchestrator lacks, and returns the size of their packs.
func (c *Client) UploadTree(ctx context.Context, snapshot *tree.Snapshot) (sent int, err error) {
	var upload TreeUpload
	var asked []tree.Hash
	for {
		state, err := send[TreeState](ctx, c, http.MethodPut, "/trees/"+string(snapshot.Hash()), upload)
		if err != nil {
			return sent, err
		}
		sent += len(upload.Pack)
		if len(state.Missing) == 0 {
			return sent, nil
		}
		if slices.Equal(state.Missing, asked) {
			return sent, fmt.Errorf("the orchestrator took none of the %d objects that it asked for", len(asked))
		}
		asked = state.Missing
		upload.Pack = snapshot.Content.Pack(asked)
	}
}
