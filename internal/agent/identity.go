package agent

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/process"
)

// An identity tells an agent that has restarted from another that uses its name.
type identity struct {
	// instance is a random token in the work directory. It outlasts a reboot, but a copy has it too.
	instance string
	// location names the work directory's lock within this boot of this kernel. Two
	// agents cannot hold one lock, so one with the same location has replaced the other.
	location string
}

// loadIdentity needs the work directory to be locked.
func loadIdentity(workDir string) (identity, error) {
	instance, err := persistentToken(filepath.Join(workDir, instanceFile))
	if err != nil {
		return identity{}, fmt.Errorf("reading the agent's identity: %w", err)
	}
	var lock unix.Stat_t
	if err := unix.Stat(filepath.Join(workDir, lockFile), &lock); err != nil {
		return identity{}, fmt.Errorf("reading the lock of %s: %w", workDir, err)
	}
	location := fmt.Sprintf("%s/%d/%d", process.BootID(), lock.Dev, lock.Ino)
	return identity{instance: instance, location: location}, nil
}

// lockWorkDir makes the work directory, and keeps every other agent out of it.
func lockWorkDir(workDir string) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Join(workDir, attemptsDir), 0o755); err != nil {
		return nil, fmt.Errorf("making the work directory: %w", err)
	}
	lock := flock.New(filepath.Join(workDir, lockFile))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("locking the work directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("another agent is using %s", workDir)
	}
	return lock, nil
}

// persistentToken returns the random token in a file, making it the first time.
func persistentToken(path string) (string, error) {
	token, err := rundir.ReadJSON[string](path)
	if !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token = rand.Text()
	return token, rundir.WriteJSON(path, token)
}
