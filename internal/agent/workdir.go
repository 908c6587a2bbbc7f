package agent

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/runner"
	"gpusweep/internal/sandbox"
)

// What the agent adds to the work directory and to each attempt's.
const (
	attemptsDir    = "attempts"
	tokenFile      = "claim.json"
	signaturesFile = "signatures.json"
	launchFile     = "launch.json"
	// shippedFile says that the orchestrator has everything. Nothing is deleted before that.
	shippedFile = "shipped"

	keepShipped = 20
)

func attemptDir(workDir string, id job.AttemptID) runner.Dir {
	return runner.Dir(filepath.Join(workDir, attemptsDir, string(id)))
}

// attempts lists the attempts on disk, oldest first.
func attempts(workDir string) (ids []job.AttemptID) {
	entries, _ := os.ReadDir(filepath.Join(workDir, attemptsDir)) // none, if unreadable
	modified := map[job.AttemptID]time.Time{}
	for _, e := range entries {
		if info, err := e.Info(); err == nil && e.IsDir() {
			id := job.AttemptID(e.Name())
			ids, modified[id] = append(ids, id), info.ModTime()
		}
	}
	slices.SortFunc(ids, func(a, b job.AttemptID) int { return modified[a].Compare(modified[b]) })
	return ids
}

func unfinished(workDir string) []job.AttemptID {
	return slices.DeleteFunc(attempts(workDir), func(id job.AttemptID) bool { return attemptDir(workDir, id).Has(shippedFile) })
}

// prune keeps the latest shipped attempts, for a person to look at or rerun.
func prune(workDir string) {
	shipped := slices.DeleteFunc(attempts(workDir), func(id job.AttemptID) bool { return !attemptDir(workDir, id).Has(shippedFile) })
	for _, id := range shipped[:max(len(shipped)-keepShipped, 0)] {
		if err := os.RemoveAll(string(attemptDir(workDir, id))); err != nil {
			slog.Warn("cannot prune an old attempt", "cause", err)
		}
	}
}

// Clean destroys the sandboxes that a stopped agent left running.
func Clean(workDir string) error {
	lock, err := lockWorkDir(workDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	for _, id := range unfinished(workDir) {
		dir := attemptDir(workDir, id)
		box, findErr := sandbox.Find(dir)
		if err = errors.Join(err, findErr); box != nil {
			_, markErr := dir.Mark(runner.CancelFile)
			err = errors.Join(err, markErr, box.Destroy())
		}
	}
	return err
}
