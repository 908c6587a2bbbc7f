package slurm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/api"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/process"
)

// SizeField stands for an allocation's number of hosts in a launcher's DomainArg.
const SizeField = "{hosts}"

// An allocation is a batch job with a pilot on each of several hosts, for a gang. Pilots
// submitted one by one would each hold a host, and then give it back, while waiting for the rest.
type allocation struct {
	pilot
	size    int
	comment string
	// hosts is empty until the job runs.
	hosts []string
}

// pilots returns one for each of the allocation's hosts, whose id is the job's and the host's name.
func (a allocation) pilots() []pilot {
	var pilots []pilot
	for _, host := range a.hosts {
		pilots = append(pilots, pilot{id: a.id + "." + host, state: a.state, host: host})
	}
	return pilots
}

// commentOn says, in Slurm's record of a job, what else an allocation was submitted for besides its size.
func commentOn(w node.Allocation) string {
	comment := "any-domain"
	if w.OneDomain {
		comment = "one-nvlink-domain"
	}
	if w.With != "" {
		comment += ",with=" + w.With
	}
	return comment
}

// listAllocations returns this user's jobs of one name, for as long as Slurm remembers them.
func listAllocations(ctx context.Context, jobName string) ([]allocation, error) {
	user := strconv.Itoa(os.Getuid())
	rows, err := query(ctx, 5, "squeue", "--user", user, "--name", jobName, "--states=all", "--format=%i|%T|%N|%D|%k")
	if err != nil {
		return nil, err
	}
	var allocations []allocation
	for _, row := range rows {
		a := allocation{pilot: pilot{id: row[0], state: row[1], host: row[2]}, comment: row[4]}
		a.size, err = strconv.Atoi(row[3])
		if err != nil {
			return nil, fmt.Errorf("squeue gave the size of job %s as %q", a.id, row[3])
		}
		if a.active() && a.host != "" {
			names, err := process.Output(ctx, commandTimeout, "scontrol", "show", "hostnames", a.host)
			if err != nil {
				return nil, err
			}
			a.hosts = strings.Fields(string(names))
		}
		allocations = append(allocations, a)
	}
	return allocations, nil
}

// The allocationChanges are what a launcher is to do to its allocations.
type allocationChanges struct {
	// cancel lists the waiting allocations that no gang needs.
	cancel []string
	// keepWaiting has the hosts that each of the other waiting allocations must not get.
	keepWaiting map[string][]string
	submit      []node.Allocation
	// failed lists those that have just failed. Too many stop all submissions.
	failed []allocation
}

// planAllocations compares the allocations that exist with those that the orchestrator wants.
// maxHosts bounds the hosts that they hold or wait for, in all.
func planAllocations(existing []allocation, wanted api.Wanted, hosts cluster, maxHosts int) allocationChanges {
	c := allocationChanges{keepWaiting: map[string][]string{}}
	// A probe whose host Slurm cannot lend would wait for ever, and keep other gangs from its room.
	unserved := slices.DeleteFunc(slices.Clone(wanted.Gangs),
		func(w node.Allocation) bool { return w.With != "" && !hosts[w.With] })
	room := maxHosts
	byID := map[string]allocation{}
	var jobs []pilot
	for _, a := range existing {
		byID[a.id] = a
		jobs = append(jobs, a.pilot)
		if a.failed() {
			c.failed = append(c.failed, a)
		}
	}

	for _, job := range bySeniority(jobs) {
		a := byID[job.id]
		i := slices.IndexFunc(unserved, func(w node.Allocation) bool {
			return w.Hosts == a.size && commentOn(w) == a.comment
		})
		if a.pending() && i < 0 {
			c.cancel = append(c.cancel, a.id)
			continue
		}
		room -= a.size
		if a.pending() {
			c.keepWaiting[a.id] = hosts.known(unserved[i].Exclude)
		}
		// The orchestrator has already allowed for an allocation whose pilots have begun to arrive.
		arrived := slices.ContainsFunc(a.hosts, func(host string) bool { return slices.Contains(wanted.Present, host) })
		if i >= 0 && !arrived {
			unserved = slices.Delete(unserved, i, i+1)
		}
	}

	if len(c.failed) >= maxFailures {
		return c
	}
	for _, w := range unserved {
		w.Exclude = hosts.known(w.Exclude)
		if w.Hosts > len(hosts)-len(w.Exclude) {
			continue // sbatch would refuse it
		}
		if w.Hosts > room {
			break // smaller gangs would use up the room that this one is waiting for
		}
		room -= w.Hosts
		c.submit = append(c.submit, w)
	}
	return c
}

func (l *Launcher) allocationName() string { return "gpusweep-gang-" + l.pool() }

// applyAllocations has Slurm make the changes.
func (l *Launcher) applyAllocations(ctx context.Context, c allocationChanges) error {
	for _, a := range c.failed {
		l.warnOnce(a.id, "an allocation failed", "hosts", a.host, "log", filepath.Join(l.Dir, a.id+".log"))
	}
	var err error
	for _, id := range c.cancel {
		err = errors.Join(err, run(ctx, "scancel", "--state=PENDING", id))
	}
	for id, exclude := range c.keepWaiting {
		err = errors.Join(err, l.updateExclusions(ctx, id, strings.Join(exclude, ",")))
	}
	if len(c.failed) >= maxFailures {
		return errors.Join(err, fmt.Errorf("%d allocations have just failed, so no more are submitted for now",
			len(c.failed)))
	}
	for _, w := range c.submit {
		out, submitErr := process.Output(ctx, commandTimeout, "sbatch", l.allocationArgs(w)...)
		if submitErr != nil {
			return errors.Join(err, fmt.Errorf("submitting an allocation of %d hosts: %w", w.Hosts, submitErr))
		}
		slog.Info("submitted an allocation", "job", strings.TrimSpace(string(out)), "hosts", w.Hosts, "exclude",
			w.Exclude)
	}
	return err
}

// allocationArgs returns the arguments of sbatch.
func (l *Launcher) allocationArgs(w node.Allocation) []string {
	args := append(l.jobArgs(l.allocationName(), w.Hosts), "--comment="+commentOn(w))
	if len(w.Exclude) > 0 {
		args = append(args, "--exclude="+strings.Join(w.Exclude, ","))
	}
	if w.With != "" {
		args = append(args, "--nodelist="+w.With) // Slurm adds the rest
	}
	if w.OneDomain && l.DomainArg != "" {
		args = append(args, strings.ReplaceAll(l.DomainArg, SizeField, strconv.Itoa(w.Hosts)))
	}
	// Each pilot leaves in its own time, and the end of one must not end the others.
	step := []string{
		"srun", "--ntasks=" + strconv.Itoa(w.Hosts), "--ntasks-per-node=1", "--overlap", "--kill-on-bad-exit=0",
		"--wait=0",
		"--mpi=none", "--cpu-bind=none", "--export=ALL", "--label",
		"sh", "-c", plan.Literal(l.pilotLine("${SLURM_JOB_ID}.${SLURMD_NODENAME}")),
	}
	return append(args, "--wrap=exec "+plan.CommandLine(step))
}
