package gpu

import (
	"bytes"
	"context"
	"regexp"
	"strconv"

	"gpusweep/internal/process"
)

var (
	kernelTime = regexp.MustCompile(`^\[ *(\d+\.\d+)\]`)
	// The kernel's log is the whole host's, so only what can bear on a job is kept.
	kernelTopic = regexp.MustCompile(`(?i)nvrm|nvidia|amdgpu|kfd|oom|out of memory|nfs:|mlx5|segfault|hardware error`)
)

// KernelLog returns the relevant kernel lines after a position, and the
// position at the end. Positions are the log's own timestamps, because its
// clock drifts from every other.
func KernelLog(ctx context.Context, after float64) (lines []byte, end float64, _ error) {
	out, err := process.Output(ctx, toolTimeout, "dmesg")
	for line := range bytes.Lines(out) {
		if m := kernelTime.FindSubmatch(line); m != nil {
			end, _ = strconv.ParseFloat(string(m[1]), 64) // the pattern admits only numbers
		}
		if end > after && kernelTopic.Match(line) {
			lines = append(lines, line...)
		}
	}
	return lines, end, err
}
