package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"

	"gpusweep/internal/plan"
	"gpusweep/internal/process"
)

// fetch downloads a repository, unless it is in place.
func (r *run) fetch(ctx context.Context, d plan.Download) error {
	dir, err := r.expand(ctx, d.Dir)
	ctx, cancel := within(ctx, d.Timeout.Duration(), "gave up")
	defer cancel()
	switch {
	case err != nil:
		return err
	case isStaged(dir):
		return checkOrigin(dir, d.Repo)
	case r.site.NoDownloads && slices.Contains(r.site.Inputs(), d.Input()):
		return nil
	case r.site.NoDownloads:
		return errors.New("downloads are off on this host")
	case dir == "":
		if err := r.hf(ctx, d, ""); err != nil {
			return err
		}
		return r.site.receipt(d.Input())
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lock := flock.New(dir + ".lock") // hosts may share the directory
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return fmt.Errorf("waiting for another download: %w", err)
	}
	defer lock.Close()
	if isStaged(dir) {
		return checkOrigin(dir, d.Repo)
	}
	// hf resumes what it finds. What someone else began is finished where it is.
	partial := dir + partialSuffix
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		partial = dir
	}
	marker := filepath.Join(partial, ".cache", "gpusweep.incomplete")
	if err := errors.Join(os.MkdirAll(filepath.Dir(marker), 0o755), os.WriteFile(marker, nil, 0o644)); err != nil {
		return err
	}
	if err := r.hf(ctx, d, partial); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(partial, originFile), []byte(d.Repo), 0o644); err != nil || partial == dir {
		return err
	}
	_ = os.Remove(dir) // only if it is an empty directory
	return os.Rename(partial, dir)
}

// hf runs one download to its end, having checked that there is room for it.
func (r *run) hf(ctx context.Context, d plan.Download, dir string) error {
	argv := d.Argv(plan.Literal(dir))
	if err := r.checkSpace(ctx, argv, cmp.Or(dir, os.Getenv("HF_HOME"), os.Getenv("HOME"))); err != nil {
		return err
	}
	cmd, err := r.command(ctx, plan.Process{Argv: argv})
	if err != nil {
		return err
	}
	// When the Hub cannot be reached, hf takes whatever is in the directory
	// for the whole repository, says so, and exits with 0.
	gaveUp := &spotter{text: []byte("Returning existing local_dir")}
	cmd.Stderr = io.MultiWriter(r.log, gaveUp)
	if err := process.Run(ctx, cmd); err != nil {
		return err
	}
	if gaveUp.seen {
		return errors.New("the Hub could not be reached to finish it")
	}
	if dir == "" {
		return nil
	}
	// What an earlier try left would keep the finished directory from counting as staged.
	return filepath.WalkDir(filepath.Join(dir, ".cache"), func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".incomplete") {
			return os.Remove(path)
		}
		return nil
	})
}

var dryRunTotal = regexp.MustCompile(`Will download \d+ files .* totalling ([\d.]+[KMGTP]?)\.`)

// checkSpace asks hf how much is still to come. Before version 1 it cannot say.
func (r *run) checkSpace(ctx context.Context, argv []string, dir string) error {
	args := slices.Clone(argv[1:])
	for i, arg := range args {
		args[i], _ = r.expand(ctx, arg) // they are all literal
	}
	out, _ := process.Output(ctx, 10*time.Minute, argv[0], append(args, "--dry-run")...)
	m := dryRunTotal.FindSubmatch(out)
	if m == nil {
		r.logf("hf does not say how large the download is, so the space for it is not checked")
		return nil
	}
	needed, err := humanize.ParseBytes(string(m[1]))
	if total, free := Space(dir); total > 0 && needed > uint64(free) {
		return fmt.Errorf("it needs %s, and %s has %s free: %w", humanize.Bytes(needed), filepath.Dir(dir), humanize.Bytes(uint64(free)), syscall.ENOSPC)
	}
	return err
}

// A spotter notes whether a text is written to it.
type spotter struct {
	text, tail []byte
	seen       bool
}

func (s *spotter) Write(p []byte) (int, error) {
	s.tail = append(s.tail[max(len(s.tail)-len(s.text), 0):], p...)
	s.seen = s.seen || bytes.Contains(s.tail, s.text)
	return len(p), nil
}
