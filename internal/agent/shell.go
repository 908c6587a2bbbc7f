package agent

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"gpusweep/internal/agent/sandbox"
	"gpusweep/internal/job"
)

// Shell returns the command that runs argv in the sandbox of an attempt, which the start of its id names.
func Shell(workDir, prefix string, argv []string, terminal bool) (*exec.Cmd, error) {
	ids := slices.DeleteFunc(attempts(workDir), func(id job.AttemptID) bool {
		return !strings.HasPrefix(string(id), prefix)
	})
	if len(ids) != 1 {
		const advice = "run this on the attempt's node, with its agent's --work-dir"
		return nil, fmt.Errorf("%d attempts under %s start with %q; %s", len(ids), workDir, prefix, advice)
	}
	box, err := sandbox.Find(attemptDir(workDir, ids[0]))
	if err != nil {
		return nil, fmt.Errorf("finding the sandbox: %w", err)
	}
	if box == nil {
		return nil, errors.New("the attempt has not started")
	}
	return box.Enter(argv, terminal)
}
