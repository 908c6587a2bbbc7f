package agent

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

func TestPruneKeepsTheLatestAndWhateverIsNotShipped(t *testing.T) {
	for limit, want := range map[int64][]job.AttemptID{
		0:   {"unshipped"},
		250: {"unshipped", "middle", "latest"},
		300: {"unshipped", "oldest", "middle", "latest"},
	} {
		workDir := t.TempDir()
		for i, id := range []job.AttemptID{"unshipped", "oldest", "middle", "latest"} {
			dir := attemptDir(workDir, id)
			testrig.Check(t, os.MkdirAll(string(dir), 0o755))
			name := rundir.ShippedFile
			if id == "unshipped" {
				name = rundir.PlanFile
			}
			testrig.Check(t, os.WriteFile(dir.Path(name), make([]byte, 100), 0o644))
			testrig.Check(t, os.Chtimes(string(dir), time.Time{}, time.Unix(int64(1000+i), 0)))
		}
		prune(workDir, limit)
		if got := attempts(workDir); !slices.Equal(got, want) {
			t.Errorf("within %d bytes: %v are left, want %v", limit, got, want)
		}
	}
}

func TestIdentityTellsARestartFromACopy(t *testing.T) {
	start := func(workDir string) identity {
		lock, err := lockWorkDir(workDir)
		testrig.Check(t, err)
		defer lock.Close()
		_, err = lockWorkDir(workDir)
		testrig.WantError(t, err, "another agent is using")
		id, err := loadIdentity(workDir)
		testrig.Check(t, err)
		return id
	}
	workDir := t.TempDir()
	first := start(workDir)
	if restarted := start(workDir); restarted != first {
		t.Errorf("a restart changed %+v to %+v", first, restarted)
	}
	copyDir := filepath.Join(t.TempDir(), "copy")
	testrig.Check(t, os.CopyFS(copyDir, os.DirFS(workDir)))
	if copied := start(copyDir); copied.instance != first.instance || copied.location == first.location {
		t.Errorf("a copy of %+v is %+v", first, copied)
	}
}
