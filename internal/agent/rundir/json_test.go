package rundir_test

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/testrig"
)

func TestSeveralWritersMayReplaceOneFileAtOnce(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "receipt")
	var writers errgroup.Group
	for range 16 {
		writers.Go(func() error { return rundir.WriteJSON(path, "whole") })
	}
	testrig.Check(t, writers.Wait())
	text, err := rundir.ReadJSON[string](path)
	testrig.Check(t, err)
	if entries, _ := os.ReadDir(dir); text != "whole" || len(entries) != 1 {
		t.Errorf("the file has %q, and its directory %v", text, entries)
	}
}
