package agent

import (
	"errors"
	"fmt"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/sandbox"
)

// Clean destroys the sandboxes that a stopped agent left running.
func Clean(workDir string) error {
	lock, err := lockWorkDir(workDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	var failures []error
	for _, id := range unfinished(workDir) {
		if err := cancelAndDestroy(attemptDir(workDir, id)); err != nil {
			failures = append(failures, fmt.Errorf("cleaning attempt %s: %w", id, err))
		}
	}
	return errors.Join(failures...)
}

// cancelAndDestroy marks the attempt, so that the next agent reports it as cancelled and not as failed.
func cancelAndDestroy(dir rundir.Dir) error {
	box, err := sandbox.Find(dir)
	if box == nil {
		return err
	}
	_, markErr := dir.Mark(rundir.CancelFile)
	return errors.Join(markErr, box.Destroy())
}
