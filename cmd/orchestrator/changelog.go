package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"gpusweep/internal/cli"
	"gpusweep/internal/process"
	"gpusweep/internal/sweep"
	"gpusweep/internal/yamlfile"
)

// changeFlags describe a change to the configs: its changelog, its base and its priority.
type changeFlags struct {
	changelog, base, policy string
	baseMasters             []string
	ranking                 sweep.Ranking
}

func (r *requestFlags) addChangeFlags(f *pflag.FlagSet) {
	f.StringVar(&r.changelog, "changelog", "", "select what this perf-changelog.yaml's new entries ask for")
	f.StringVar(&r.base, "base", "", "the changelog before the change: a file, or a git ref that also has the earlier master files")
	f.StringArrayVar(&r.baseMasters, "base-config-files", nil, "the master files before the change, for append-only and for lint's lost-arm")
	f.StringVar(&r.Link, "link", "", "the pull request, which new changelog entries must link to")
	f.StringVar(&r.policy, "priority-file", "", "give each point its priority by this ci-priority.yaml")
	f.StringVar(&r.ranking.Event, "event", "", "the trigger, such as push, for the priority file")
	f.StringSliceVar(&r.ranking.Labels, "labels", nil, "the pull request's labels, for the priority file")
}

func (r *requestFlags) readChange(ctx context.Context) (err error) {
	switch {
	case (r.changelog == "") != (r.base == ""):
		return cli.Usagef("--changelog and --base go together")
	case r.policy == "" && (r.ranking.Event != "" || r.ranking.Labels != nil):
		return cli.Usagef("--event and --labels need --priority-file")
	case r.policy != "":
		r.Ranking = &r.ranking
		if r.ranking.Policy, err = yamlfile.Read(r.policy); err != nil {
			return err
		}
	}
	if r.BaseMasters, err = readFiles(r.baseMasters); err != nil || r.changelog == "" {
		return err
	}
	log := &sweep.Changelog{PullRequest: r.Link}
	if log.Head, err = yamlfile.Read(r.changelog); err != nil {
		return err
	}
	r.Changelog = log
	if info, err := os.Stat(r.base); err == nil && !info.IsDir() {
		log.Base, err = yamlfile.Read(r.base)
		return err
	}
	if log.Base, err = readAt(ctx, r.base, r.changelog); err != nil {
		return fmt.Errorf("--base %s is neither a file nor a git ref that has %s: %w", r.base, r.changelog, err)
	}
	if r.baseMasters == nil {
		for _, path := range r.masters {
			if master, err := readAt(ctx, r.base, path); err == nil { // a file may be new
				r.BaseMasters = append(r.BaseMasters, master)
			}
		}
	}
	return nil
}

// readAt returns a file as it was at a git ref.
func readAt(ctx context.Context, ref, path string) (yamlfile.File, error) {
	if strings.HasPrefix(ref, "-") {
		return yamlfile.File{}, errors.New("a ref cannot start with a dash")
	}
	content, err := git(ctx, path, "cat-file", "blob", ref+":./"+filepath.Base(path))
	return yamlfile.File{Name: ref + ":" + path, Content: string(content)}, err
}

// commitOf returns the commit of the checkout that a file is in, or "".
func commitOf(ctx context.Context, path string) string {
	commit, err := git(ctx, path, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")
	if err != nil {
		return ""
	}
	return string(bytes.TrimSpace(commit))
}

func git(ctx context.Context, beside string, args ...string) ([]byte, error) {
	return process.Output(ctx, time.Minute, "git", append([]string{"-C", filepath.Dir(beside)}, args...)...)
}
