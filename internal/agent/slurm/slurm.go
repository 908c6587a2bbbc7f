// Package slurm runs agents as pilots on a cluster that is shared with others:
// ordinary batch jobs, submitted while there is work, that end when there is none.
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

const commandTimeout = time.Minute

// query runs a Slurm command whose format joins its fields with "|", and returns the rows that have them all.
func query(ctx context.Context, fields int, name string, args ...string) (rows [][]string, _ error) {
	out, err := process.Output(ctx, commandTimeout, name, append(args, "--noheader")...)
	for line := range strings.Lines(string(out)) {
		if row := strings.Split(strings.TrimSpace(line), "|"); len(row) == fields {
			rows = append(rows, row)
		}
	}
	return rows, err
}

// A Job is the batch job that this process runs in.
type Job struct {
	ID, Host string
	Deadline time.Time
}

// Current returns the job that this process runs in.
func Current(ctx context.Context) (*Job, error) {
	j := &Job{ID: os.Getenv("SLURM_JOB_ID"), Host: os.Getenv("SLURMD_NODENAME")}
	if j.ID == "" || j.Host == "" {
		return nil, errors.New("a pilot runs inside a Slurm job, and SLURM_JOB_ID or SLURMD_NODENAME is not set")
	}
	asked := time.Now()
	rows, err := query(ctx, 1, "squeue", "--jobs", j.ID, "--format=%L")
	if len(rows) != 1 {
		return nil, errors.Join(fmt.Errorf("squeue does not list job %s", j.ID), err)
	}
	left, err := parseTime(rows[0][0])
	j.Deadline = asked.Add(left)
	return j, err
}

// parseTime reads [[days-]hours:]minutes:seconds.
func parseTime(text string) (total time.Duration, _ error) {
	if text == "UNLIMITED" || text == "NOT_SET" {
		return 365 * 24 * time.Hour, nil
	}
	parts, units := strings.Split(strings.Replace(text, "-", ":", 1), ":"), []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, 16)
		if err != nil || len(parts) < 2 || len(parts) > len(units) {
			return 0, fmt.Errorf("squeue gave the time left as %q", text)
		}
		total += time.Duration(n) * units[len(units)-len(parts)+i]
	}
	return total, nil
}

// Ending reports whether Slurm has begun to take the job's host back. It
// signals the job's steps before the job itself, and under a grace period long before.
func (j *Job) Ending(ctx context.Context) bool {
	out, err := process.Output(ctx, 10*time.Second, "scontrol", "show", "job", "--oneliner", j.ID)
	return time.Now().After(j.Deadline) || err == nil && ending(string(out))
}

func ending(description string) bool {
	return slices.ContainsFunc(strings.Fields(description), func(field string) bool {
		name, value, _ := strings.Cut(field, "=")
		return name == "JobState" && value != "RUNNING" || name == "PreemptTime" && value != "None"
	})
}
