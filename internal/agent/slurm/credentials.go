package slurm

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpusweep/internal/access"
)

const tokenSuffix = ".token"

// handOutCredentials gives each pilot that has started the credential of its
// host, and takes it back afterwards. The host is the one that Slurm names, so
// no pilot can ask for another's.
func (l *Launcher) handOutCredentials(ctx context.Context, pilots []pilot) error {
	entries, err := os.ReadDir(l.Dir)
	given := map[string]bool{}
	for _, e := range entries {
		id, ok := strings.CutSuffix(e.Name(), tokenSuffix)
		if given[id] = given[id] || ok; ok && !slices.ContainsFunc(pilots, func(p pilot) bool { return p.id == id && p.active() }) {
			err = errors.Join(err, l.takeBack(ctx, id))
		}
	}
	for _, p := range pilots {
		if p.state == "RUNNING" && !given[p.id] {
			secret, secretErr := l.credential(ctx, p)
			if secretErr == nil {
				secretErr = access.WriteSecret(filepath.Join(l.Dir, p.id+tokenSuffix), secret)
			}
			err = errors.Join(err, secretErr)
		}
	}
	return err
}

func (l *Launcher) issues() bool { return l.CredentialsDir == "" && l.Client.HasToken() }

// credential returns "" if nothing needs one.
func (l *Launcher) credential(ctx context.Context, p pilot) (string, error) {
	switch {
	case l.CredentialsDir != "":
		return access.ReadSecret(filepath.Join(l.CredentialsDir, p.host+tokenSuffix))
	case !l.issues():
		return "", nil
	}
	issued, err := l.Client.AdmitPilot(ctx, l.pool(), p.id, p.host)
	if err != nil {
		return "", err
	}
	return issued.Secret, nil
}

func (l *Launcher) takeBack(ctx context.Context, id string) error {
	if delete(l.excluded, id); l.issues() {
		if err := l.Client.DismissPilot(ctx, l.pool(), id); err != nil {
			return err
		}
	}
	return os.Remove(filepath.Join(l.Dir, id+tokenSuffix))
}
