package rundir_test

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/testrig"
)

func TestOnlyOneMarkIsTheFirst(t *testing.T) {
	dir := rundir.Dir(t.TempDir())
	for _, want := range []bool{true, false} {
		first, err := dir.Mark(rundir.StartedFile)
		if err != nil || first != want || !dir.Started() {
			t.Errorf("got %v, %v; want %v", first, err, want)
		}
	}
}

func TestAliveWhileLocked(t *testing.T) {
	dir := rundir.Dir(t.TempDir())
	lock := flock.New(dir.Path(rundir.LockFile))
	testrig.Check(t, lock.Lock())
	if !dir.Alive() {
		t.Error("not alive while it is locked")
	}
	testrig.Check(t, lock.Close())
	if dir.Alive() {
		t.Error("alive after the lock has gone")
	}
}

func TestHandBackStaysInsideTheDirectory(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	const nobody = 65534
	dir := rundir.Dir(t.TempDir())
	outside := filepath.Join(t.TempDir(), "roots")
	testrig.Check(t, os.WriteFile(outside, nil, 0o600))
	testrig.Check(t, os.Chown(string(dir), nobody, nobody))
	testrig.Check(t, os.Mkdir(dir.Path(rundir.FilesDir), 0o700))
	testrig.Check(t, os.Symlink(outside, dir.Path(rundir.FilesDir, "link")))
	if got := dir.ForeignFiles(); !slices.Equal(got, []string{"files", "files/link"}) {
		t.Errorf("before, the foreign files are %q", got)
	}

	testrig.Check(t, dir.HandBack())
	if got := dir.ForeignFiles(); got != nil {
		t.Errorf("afterwards, the foreign files are %q", got)
	}
	info, err := os.Stat(outside)
	testrig.Check(t, err)
	if uid := info.Sys().(*syscall.Stat_t).Uid; uid != 0 {
		t.Errorf("the link's target now belongs to %d", uid)
	}
}
