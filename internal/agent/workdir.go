package agent

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/runner"
	"gpusweep/internal/agent/sandbox"
	"gpusweep/internal/job"
)

// What the agent adds to the work directory and to each attempt's.
const (
	attemptsDir    = "attempts"
	tokenFile      = "claim.json"
	signaturesFile = "signatures.json"
	launchFile     = "launch.json"
	// shippedFile says that the orchestrator has everything. Nothing is deleted before that.
	shippedFile = "shipped"

	keepShipped = 200
	// reserveFile holds disk space back, so that an attempt that fills the disk can still be ended.
	reserveFile, reserveSize = "reserve", 4 << 20
)

func attemptDir(workDir string, id job.AttemptID) rundir.Dir {
	return rundir.Dir(filepath.Join(workDir, attemptsDir, string(id)))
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

// prune keeps the latest shipped attempts that fit in some bytes, for a person to look at or rerun.
func prune(workDir string, limit int64) {
	shipped := slices.DeleteFunc(attempts(workDir), func(id job.AttemptID) bool { return !attemptDir(workDir, id).Has(shippedFile) })
	for i, id := range slices.Backward(shipped) {
		dir := string(attemptDir(workDir, id))
		if limit -= treeSize(dir); limit >= 0 && len(shipped)-i <= keepShipped {
			continue
		}
		if err := os.RemoveAll(dir); err != nil {
			slog.Warn("cannot prune an old attempt", "cause", err)
		}
	}
}

func treeSize(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			bytes += size(path)
		}
		return nil
	})
	return bytes
}

func keepReserve(workDir string) {
	if path := filepath.Join(workDir, reserveFile); size(path) < reserveSize {
		filling := make([]byte, reserveSize)
		rand.Read(filling)                     // zeros might be compressed away
		_ = os.WriteFile(path, filling, 0o644) // the disk check says if there is no room
	}
}

// spendReserve makes room if the disk is full, and reports whether it was.
func spendReserve(workDir string) bool {
	total, free := runner.Space(workDir)
	if total == 0 || free > reserveSize/4 {
		return false
	}
	_ = os.Remove(filepath.Join(workDir, reserveFile)) // it may be spent already
	return true
}

// Shell returns the command that runs argv in the sandbox of an attempt, which the start of its id names.
func Shell(workDir, prefix string, argv []string, terminal bool) (*exec.Cmd, error) {
	ids := slices.DeleteFunc(attempts(workDir), func(id job.AttemptID) bool { return !strings.HasPrefix(string(id), prefix) })
	if len(ids) != 1 {
		return nil, fmt.Errorf("%d attempts under %s start with %q; run this on the attempt's node, with its agent's --work-dir", len(ids), workDir, prefix)
	}
	dir := attemptDir(workDir, ids[0])
	box, err := sandbox.Find(dir)
	if box == nil {
		return nil, cmp.Or(err, errors.New("the attempt has not started"))
	}
	return box.Enter(argv, terminal)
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
			_, markErr := dir.Mark(rundir.CancelFile)
			err = errors.Join(err, markErr, box.Destroy())
		}
	}
	return err
}
