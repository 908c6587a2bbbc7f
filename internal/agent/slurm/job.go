package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/process"
)

const (
	// unlimited stands for the time left to a job without a limit.
	unlimited = 365 * 24 * time.Hour
	// describeTimeout is short, because a pilot that is being evicted has little time.
	describeTimeout = 10 * time.Second
)

// A Job is the batch job that this process runs in.
type Job struct {
	ID, Host string
	Deadline time.Time
	// Hosts is how many the job has, if it has several.
	Hosts int
}

// Current returns the job that this process runs in.
func Current(ctx context.Context) (*Job, error) {
	j := &Job{ID: os.Getenv("SLURM_JOB_ID"), Host: os.Getenv("SLURMD_NODENAME")}
	if j.ID == "" || j.Host == "" {
		return nil, errors.New("a pilot runs inside a Slurm job, and SLURM_JOB_ID or SLURMD_NODENAME is not set")
	}
	if hosts, _ := strconv.Atoi(os.Getenv("SLURM_JOB_NUM_NODES")); hosts > 1 {
		j.Hosts = hosts
	}
	asked := time.Now()
	rows, err := query(ctx, 1, "squeue", "--jobs", j.ID, "--format=%L")
	if err != nil {
		return nil, fmt.Errorf("asking for the time left to job %s: %w", j.ID, err)
	}
	if len(rows) != 1 {
		return nil, fmt.Errorf("squeue does not list job %s", j.ID)
	}
	left, err := parseTime(rows[0][0])
	if err != nil {
		return nil, err
	}
	j.Deadline = asked.Add(left)
	return j, nil
}

// parseTime reads [[days-]hours:]minutes:seconds.
func parseTime(text string) (total time.Duration, _ error) {
	if text == "UNLIMITED" || text == "NOT_SET" {
		return unlimited, nil
	}
	malformed := fmt.Errorf("squeue gave the time left as %q", text)
	units := []time.Duration{time.Second, time.Minute, time.Hour, 24 * time.Hour}
	parts := strings.Split(strings.Replace(text, "-", ":", 1), ":")
	if len(parts) < 2 || len(parts) > len(units) {
		return 0, malformed
	}
	slices.Reverse(parts)
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, 16)
		if err != nil {
			return 0, malformed
		}
		total += time.Duration(n) * units[i]
	}
	return total, nil
}

// Ending reports whether Slurm has begun to take the job's host back. It
// signals the job's steps before the job itself, and under a grace period long before.
func (j *Job) Ending(ctx context.Context) bool {
	description, err := process.Output(ctx, describeTimeout, "scontrol", "show", "job", "--oneliner", j.ID)
	if time.Now().After(j.Deadline) {
		return true
	}
	return err == nil && ending(string(description))
}

// ending reads what scontrol shows of a job.
func ending(description string) bool {
	for field := range strings.FieldsSeq(description) {
		name, value, _ := strings.Cut(field, "=")
		if name == "JobState" && value != "RUNNING" || name == "PreemptTime" && value != "None" {
			return true
		}
	}
	return false
}
