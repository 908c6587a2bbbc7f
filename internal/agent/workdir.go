package agent

import (
	"crypto/rand"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/staging"
	"gpusweep/internal/job"
)

// What the agent keeps in its work directory.
const (
	// attemptsDir has a directory for each attempt, named by its id.
	attemptsDir = rundir.AttemptsDir
	// lockFile is held by the agent that is using the work directory.
	lockFile = "agent.lock"
	// instanceFile holds the token that the agent registers with.
	instanceFile = "instance"
	// drainFile stops the agent taking jobs. It outlasts a restart, so that a supervisor cannot undo a drain.
	drainFile = "drain"
	// reserveFile holds disk space back, so that an attempt that fills the disk can still be ended.
	reserveFile = "reserve"
)

const (
	// maxShippedAttempts is how many past attempts are kept on disk at most.
	maxShippedAttempts = 200
	reserveSize        = 4 << 20
)

func attemptDir(workDir string, id job.AttemptID) rundir.Dir {
	return rundir.Dir(filepath.Join(workDir, attemptsDir, string(id)))
}

// attempts lists the attempts on disk, oldest first.
func attempts(workDir string) (ids []job.AttemptID) {
	entries, _ := os.ReadDir(filepath.Join(workDir, attemptsDir)) // none, if unreadable
	modified := map[job.AttemptID]time.Time{}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !entry.IsDir() {
			continue
		}
		id := job.AttemptID(entry.Name())
		ids = append(ids, id)
		modified[id] = info.ModTime()
	}
	slices.SortFunc(ids, func(a, b job.AttemptID) int { return modified[a].Compare(modified[b]) })
	return ids
}

// unfinished lists the attempts that the orchestrator does not have the whole of, oldest first.
func unfinished(workDir string) []job.AttemptID {
	return slices.DeleteFunc(attempts(workDir), func(id job.AttemptID) bool {
		return attemptDir(workDir, id).Has(rundir.ShippedFile)
	})
}

// prune keeps the latest shipped attempts that fit in some bytes, for a person to look at or rerun.
func prune(workDir string, limit int64) {
	var count int
	var bytes int64
	for _, id := range slices.Backward(attempts(workDir)) {
		dir := attemptDir(workDir, id)
		if !dir.Has(rundir.ShippedFile) {
			continue
		}
		count++
		bytes += dir.Size()
		if count <= maxShippedAttempts && bytes <= limit {
			continue
		}
		if err := os.RemoveAll(string(dir)); err != nil {
			slog.Warn("cannot prune an old attempt", "cause", err)
		}
	}
}

func keepReserve(workDir string) {
	path := filepath.Join(workDir, reserveFile)
	if rundir.FileSize(path) >= reserveSize {
		return
	}
	filling := make([]byte, reserveSize)
	rand.Read(filling)                     // zeros might be compressed away
	_ = os.WriteFile(path, filling, 0o644) // the disk check says if there is no room
}

// spendReserve makes room if the disk is full, and reports whether it was.
func spendReserve(workDir string) bool {
	total, free := staging.Space(workDir)
	if total == 0 || free > reserveSize/4 {
		return false
	}
	_ = os.Remove(filepath.Join(workDir, reserveFile)) // it may be spent already
	return true
}
