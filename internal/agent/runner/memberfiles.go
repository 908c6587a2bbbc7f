package runner

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/staging"
	"gpusweep/internal/plan"
)

// etcdDownloadTimeout is ample for some 20 MB, and bounds how long the other members wait for a stuck download.
const etcdDownloadTimeout = 10 * time.Minute

// findEtcd installs the pinned release of etcd, if this member runs one and neither its host nor its image has it.
func (m *member) findEtcd(ctx context.Context) error {
	needed := slices.ContainsFunc(m.Processes, func(p plan.GangProcess) bool { return p.IsEtcd() })
	if !needed || m.run.site.Etcd != "" {
		return nil
	}
	if _, err := exec.LookPath(plan.Etcd); err == nil {
		return nil
	}
	release, err := staging.EtcdRelease()
	if err != nil {
		return err
	}
	ctx, cancel := within(ctx, etcdDownloadTimeout, "timed out")
	defer cancel()
	m.run.site.Etcd, err = m.run.site.Install(ctx, release)
	return err
}

// findMounts makes the member's directories, and notes which of them are not where commands expect them.
func (m *member) findMounts() error {
	r := m.run
	if err := os.MkdirAll(r.dir.Path(rundir.ScratchDir), 0o755); err != nil {
		return err
	}
	mounts, err := r.site.MemberMounts(r.dir, &r.plan)
	if err != nil {
		return err
	}
	for _, mount := range mounts {
		if mount.Own {
			if err := os.MkdirAll(mount.Path, 0o755); err != nil {
				return err
			}
		}
		source, sourceErr := os.Stat(mount.Path)
		target, targetErr := os.Stat(mount.Target)
		mounted := sourceErr == nil && targetErr == nil && os.SameFile(source, target)
		// A container sees a path of the recipe's choosing only at its target.
		if !mounted && (sourceErr == nil || mount.Weights) {
			m.unmounted.Mounts = append(m.unmounted.Mounts, mount.Mount)
		}
	}
	return nil
}

func (m *member) writeCopies() error {
	root, err := os.OpenRoot(m.run.dir.Path(rundir.ScratchDir))
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range m.Copies {
		if err := root.MkdirAll(filepath.Dir(file.Path), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(file.Path, file.Content, 0o755); err != nil { // it may be a script
			return err
		}
	}
	return nil
}

func (m *member) linkWeights(ctx context.Context) error {
	if m.WeightsLink == "" {
		return nil
	}
	weights, err := m.run.expand(ctx, plan.ModelPath)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(string(m.run.dir))
	if err != nil {
		return err
	}
	defer root.Close()
	return linkAsRepo(root, m.WeightsLink, weights)
}
