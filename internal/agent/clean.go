package agent

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/sandbox"
	"gpusweep/internal/bus"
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

func claimedUnderThisProtocol(dir rundir.Dir) bool {
	protocol, _ := rundir.ReadJSON[int](dir.Path(rundir.ProtocolFile)) // without the file, it was not
	return protocol == bus.Protocol
}

// discard destroys an attempt that an agent of another protocol left, and deletes its directory. No
// orchestrator could read its reports, so it sends none, and nothing counts against the job or the node.
func (a *agent) discard(dir rundir.Dir) error {
	slog.Info("discarding an attempt of another release", "dir", dir)
	if err := cancelAndDestroy(dir); err != nil {
		a.setUnready("an attempt of another release is left: " + err.Error())
		return err
	}
	return os.RemoveAll(string(dir))
}
