package agent

import (
	"errors"
	"fmt"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/sandbox"
)

// Clean destroys the sandboxes that a stopped agent left running, even if their directories have been deleted.
func Clean(workDir string) error {
	lock, err := lockWorkDir(workDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	failures := []error{sandbox.DestroyStrays(workDir)}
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

// destroyStrays ends what runs on from attempts whose directories were deleted. The node takes no job beside it.
func (a *agent) destroyStrays() error {
	err := sandbox.DestroyStrays(a.WorkDir)
	if err != nil {
		a.setUnready(err.Error())
	}
	return err
}
