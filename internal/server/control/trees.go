package control

import (
	"context"
	"maps"
	"slices"
	"time"

	"gpusweep/internal/api"
	"gpusweep/internal/bus"
	"gpusweep/internal/submission"
	"gpusweep/internal/tree"
)

// unusedTreeRetention is how long a tree that no sweep has is kept, as after a dry run or a refusal.
const unusedTreeRetention = 24 * time.Hour

// UploadTree stores those objects of a pack that belong to a tree, and says which it still lacks.
// Nothing else is stored, so the limits of a tree also bound an upload.
func (c *Controller) UploadTree(ctx context.Context, hash tree.Hash, upload api.TreeUpload) (*api.TreeState, error) {
	sent, err := tree.Unpack(upload.Pack)
	if err != nil {
		return nil, err
	}
	partial, err := tree.OpenPartial(hash, func(hashes []tree.Hash) (tree.Objects, error) {
		found, err := c.store.Objects(ctx, hashes, tree.MaxBytes)
		if err != nil {
			return nil, err
		}
		maps.Copy(found, sent)
		return found, nil
	})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(sent, func(hash tree.Hash, data []byte) bool { return !partial.Wants(hash, data) })
	if err := c.store.AddObjects(ctx, sent); err != nil {
		return nil, err
	}
	missing, err := c.store.AbsentObjects(ctx, partial.Objects())
	if err != nil {
		return nil, err
	}
	slices.Sort(missing)
	return &api.TreeState{Missing: missing}, nil
}

// openTree gives a draft the checkout that its request names, if it names one.
func (c *Controller) openTree(ctx context.Context, req *submission.Draft) error {
	if req.Tree == "" {
		return nil
	}
	checkout, err := tree.Open(req.Tree, func(hashes []tree.Hash) (tree.Objects, error) {
		return c.store.Objects(ctx, hashes, tree.MaxBytes)
	})
	if err != nil {
		return err
	}
	return req.UseCheckout(checkout)
}

// keepTree makes sure that a request's tree is whole, and stays so. Any job
// of a sweep can be retried or diagnosed later, so its tree is never pruned.
func (c *Controller) keepTree(ctx context.Context, req *submission.Prepared) error {
	if req.Checkout == nil {
		return nil
	}
	absent, err := c.store.KeepObjects(ctx, req.Checkout.Objects())
	if err != nil {
		return err
	}
	if len(absent) > 0 {
		return tree.NotStored(req.Tree)
	}
	return nil
}

func (c *Controller) sendObjects(ctx context.Context, _ string, query bus.ObjectQuery) (bus.ObjectPack, error) {
	hashes := query.Hashes[:min(len(query.Hashes), bus.MaxObjectQuery)]
	objects, err := c.store.Objects(ctx, hashes, bus.MaxObjectPack)
	if err != nil {
		return bus.ObjectPack{}, err
	}
	return bus.ObjectPack{Pack: objects.Pack(hashes)}, nil
}
