package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpusweep/internal/access"
)

const tokenSuffix = ".token"

// updateCredentials gives each pilot that has started the credential of its
// host, and takes it back afterwards. The host is the one that Slurm names, so
// no pilot can ask for another's.
func (l *Launcher) updateCredentials(ctx context.Context, pilots []pilot) error {
	entries, err := os.ReadDir(l.Dir)
	if err != nil {
		return fmt.Errorf("listing the pilots' credentials: %w", err)
	}
	var holders []string
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), tokenSuffix); ok {
			holders = append(holders, id)
		}
	}
	due, expired := planCredentials(pilots, holders)
	var failures []error
	for _, id := range expired {
		if err := l.takeBack(ctx, id); err != nil {
			failures = append(failures, fmt.Errorf("taking back the credential of pilot %s: %w", id, err))
		}
	}
	for _, p := range due {
		if err := l.handOut(ctx, p); err != nil {
			failures = append(failures, fmt.Errorf("giving pilot %s its credential: %w", p.id, err))
		}
	}
	return errors.Join(failures...)
}

// planCredentials returns the running pilots that have no credential, and the holders of one that have ended.
func planCredentials(pilots []pilot, holders []string) (due []pilot, expired []string) {
	active := map[string]bool{}
	for _, p := range pilots {
		active[p.id] = p.active()
		if p.running() && !slices.Contains(holders, p.id) {
			due = append(due, p)
		}
	}
	for _, id := range holders {
		if !active[id] {
			expired = append(expired, id)
		}
	}
	return due, expired
}

// issuesTokens reports whether the pilots' credentials come from the orchestrator.
func (l *Launcher) issuesTokens() bool { return l.CredentialsDir == "" && l.Client.HasToken() }

// handOut writes the file that a pilot waits for, which is empty if nothing needs a credential.
func (l *Launcher) handOut(ctx context.Context, p pilot) error {
	secret, err := l.credential(ctx, p)
	if err != nil {
		return err
	}
	return access.WriteSecret(filepath.Join(l.Dir, p.id+tokenSuffix), secret)
}

func (l *Launcher) credential(ctx context.Context, p pilot) (string, error) {
	if l.CredentialsDir != "" {
		return access.ReadSecret(filepath.Join(l.CredentialsDir, p.host+tokenSuffix))
	}
	if !l.issuesTokens() {
		return "", nil
	}
	issued, err := l.Client.AdmitPilot(ctx, l.pool(), p.id, p.host)
	if err != nil {
		return "", err
	}
	return issued.Secret, nil
}

func (l *Launcher) takeBack(ctx context.Context, id string) error {
	delete(l.excluded, id)
	if l.issuesTokens() {
		if err := l.Client.DismissPilot(ctx, l.pool(), id); err != nil {
			return err
		}
	}
	return os.Remove(filepath.Join(l.Dir, id+tokenSuffix))
}
