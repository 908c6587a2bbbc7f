package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"gpusweep/internal/agent/rundir"
)

const (
	// drainFile outlasts a restart, so that a supervisor cannot undo a drain.
	drainFile    = "drain"
	drainingNote = "draining; agent drain --undo ends that"
)

func draining(workDir string) bool { return rundir.Dir(workDir).Has(drainFile) }

// Drain has the agent of a work directory take no more jobs, and waits until it has none.
func Drain(ctx context.Context, workDir string) error {
	if !rundir.Dir(workDir).Has(attemptsDir) {
		return fmt.Errorf("no agent has used %s; pass its --work-dir", workDir)
	}
	if _, err := rundir.Dir(workDir).Mark(drainFile); err != nil {
		return err
	}
	// The first pause is for a claim that was already under way.
	for pause(ctx, retryInterval) {
		if len(unfinished(workDir)) == 0 {
			return nil
		}
	}
	return errors.New("stopped waiting; the agent is still draining")
}

// Undrain lets it take jobs again.
func Undrain(workDir string) error { return os.RemoveAll(filepath.Join(workDir, drainFile)) }
