// Package slurm runs agents as pilots on a cluster that is shared with others:
// ordinary batch jobs, submitted while there is work, that end when there is none.
package slurm

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"gpusweep/internal/process"
)

const commandTimeout = time.Minute

func run(ctx context.Context, name string, args ...string) error {
	_, err := process.Output(ctx, commandTimeout, name, args...)
	return err
}

// query runs a Slurm command whose format joins its fields with "|", and returns the rows that have them all.
func query(ctx context.Context, fields int, name string, args ...string) (rows [][]string, _ error) {
	out, err := process.Output(ctx, commandTimeout, name, append(args, "--noheader")...)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(out)) {
		if row := strings.Split(strings.TrimSpace(line), "|"); len(row) == fields {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// listPilots returns this user's jobs of one name, for as long as Slurm remembers them.
func listPilots(ctx context.Context, jobName string) (pilots []pilot, _ error) {
	user := strconv.Itoa(os.Getuid())
	rows, err := query(ctx, 4, "squeue", "--user", user, "--name", jobName, "--states=all", "--format=%i|%T|%N|%n")
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		pilots = append(pilots, pilot{id: row[0], state: row[1], host: row[2], pinnedTo: row[3]})
	}
	return pilots, nil
}

func listHosts(ctx context.Context) (cluster, error) {
	rows, err := query(ctx, 2, "sinfo", "--Node", "--format=%N|%T")
	if err != nil {
		return nil, err
	}
	hosts := cluster{}
	for _, row := range rows {
		hosts[row[0]] = inService(row[1])
	}
	return hosts, nil
}

// inService reports whether Slurm will start jobs on a host in a state, such as "idle" or "draining*".
func inService(state string) bool {
	for _, out := range []string{"drain", "down", "fail"} {
		if strings.HasPrefix(state, out) {
			return false
		}
	}
	return true
}
