package gpu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"gpusweep/internal/process"
)

var (
	kernelTime = regexp.MustCompile(`^\[ *(\d+\.\d+)\]`)
	// The kernel's log is the whole host's, so only what can bear on a job is kept.
	kernelTopic = regexp.MustCompile(`(?i)nvrm|nvidia|amdgpu|kfd|oom|out of memory|nfs:|mlx5|segfault|hardware error`)
	// journalSource matches the host's name and the word that journalctl puts after a line's time.
	journalSource = regexp.MustCompile(`(?m)^(\[ *\d+\.\d+\]) \S+ kernel:`)
)

// KernelLog returns the relevant kernel lines after a position, and the
// position at the end. Positions are the log's own timestamps, because its
// clock drifts from every other.
func KernelLog(ctx context.Context, after float64) (lines []byte, end float64, _ error) {
	log, err := readKernelLog(ctx)
	if err != nil {
		return nil, 0, err
	}
	for line := range bytes.Lines(log) {
		if match := kernelTime.FindSubmatch(line); match != nil {
			end, _ = strconv.ParseFloat(string(match[1]), 64) // the pattern admits only numbers
		}
		if end > after && kernelTopic.Match(line) {
			lines = append(lines, line...)
		}
	}
	return lines, end, nil
}

// readKernelLog returns the log as dmesg prints it. Where only root may run
// that, a member of the group adm or systemd-journal can still read the journal.
func readKernelLog(ctx context.Context) ([]byte, error) {
	log, dmesgErr := process.Output(ctx, toolTimeout, "dmesg")
	if dmesgErr == nil {
		return log, nil
	}
	log, err := process.Output(ctx, toolTimeout, "journalctl",
		"--dmesg", "--output=short-monotonic", "--lines=20000", "--no-pager", "--quiet")
	if err == nil && !journalSource.Match(log) {
		err = errors.New("journalctl shows this user no kernel lines")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; %w", dmesgErr, err)
	}
	return journalSource.ReplaceAll(log, []byte("$1")), nil
}
