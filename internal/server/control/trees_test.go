package control

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpusweep/internal/api"
	"gpusweep/internal/bus"
	"gpusweep/internal/request"
	"gpusweep/internal/testrig"
	"gpusweep/internal/tree"
)

// snapshot returns a checkout with a script for the fixture's request, and a file that is too large for one message.
func (f *fixture) snapshot(script string) *tree.Snapshot {
	f.t.Helper()
	dir := f.t.TempDir()
	path := filepath.Join(dir, "benchmarks/single_node/agentic/kimik2.5_fp4_b300_mtp.sh")
	testrig.Check(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	testrig.Check(f.t, os.WriteFile(path, []byte(script), 0o644))
	noise := make([]byte, 2<<20)
	rand.Read(noise)
	testrig.Check(f.t, os.WriteFile(filepath.Join(dir, "large"), noise, 0o644))
	snapshot, err := tree.Take(f.t.Context(), dir)
	testrig.Check(f.t, err)
	return snapshot
}

// upload runs some rounds of an upload, and returns what is still missing.
func (f *fixture) upload(snapshot *tree.Snapshot, rounds int) (missing []tree.Hash) {
	f.t.Helper()
	for range rounds {
		state, err := f.UploadTree(f.t.Context(), snapshot.Hash(), api.TreeUpload{Pack: snapshot.Content.Pack(missing)})
		testrig.Check(f.t, err)
		missing = state.Missing
	}
	return missing
}

const allRounds = 6

func (f *fixture) submitTree(snapshot *tree.Snapshot) error {
	_, err := f.Submit(f.t.Context(), requestFor(request.Options{Tree: snapshot.Hash()}, "image", 1))
	return err
}

func TestOnlyTreesThatNoSweepHasArePruned(t *testing.T) {
	f := newFixture(t)
	submitted, previewed := f.snapshot("submitted"), f.snapshot("previewed")
	f.upload(submitted, allRounds)
	f.upload(previewed, allRounds)
	testrig.Check(t, f.submitTree(submitted))
	_, err := f.Preview(t.Context(), requestFor(request.Options{Tree: previewed.Hash()}, "image", 1))
	testrig.Check(t, err)

	testrig.Check(t, f.prune(t.Context()))
	if missing := f.upload(previewed, 1); len(missing) > 0 {
		t.Errorf("a fresh upload lost %v", missing)
	}
	testrig.Check(t, f.store.PruneObjects(t.Context(), 0))
	if missing := f.upload(previewed, 1); len(missing) == 0 {
		t.Error("the tree of a dry run was kept")
	}

	// An agent can still fetch all of the sweep's tree, in messages that NATS takes.
	cache := tree.Cache{Dir: t.TempDir(), Fetch: func(hashes []tree.Hash) (tree.Objects, error) {
		reply, err := f.sendObjects(t.Context(), "a", bus.ObjectQuery{Hashes: hashes})
		if size := len(reply.Pack) * 4 / 3; err != nil || size > 1<<20 {
			t.Fatalf("a reply of %d bytes: %v", size, err)
		}
		return tree.Unpack(reply.Pack)
	}}
	fetched, err := cache.Open(submitted.Hash())
	testrig.Check(t, err)
	testrig.Check(t, fetched.Extract(t.TempDir()))
}

func TestAnUploadStoresOnlyItsTreeAndMustBeWhole(t *testing.T) {
	f := newFixture(t)
	snapshot := f.snapshot("script")
	stray := tree.Objects{}
	strays := []tree.Hash{stray.Add([]byte("no part of the tree"))}
	_, err := f.UploadTree(t.Context(), snapshot.Hash(), api.TreeUpload{Pack: stray.Pack(strays)})
	testrig.Check(t, err)
	if absent, err := f.store.AbsentObjects(t.Context(), strays); err != nil || len(absent) != 1 {
		t.Errorf("the stray object was stored: %v", err)
	}

	for len(f.upload(snapshot, 1)) > 0 {
		if err := f.submitTree(snapshot); err == nil || !strings.Contains(err.Error(), "submit it again") {
			t.Fatalf("submitting part of a tree gave %v", err)
		}
		f.upload(snapshot, 2)
	}
	testrig.Check(t, f.submitTree(snapshot))
}
