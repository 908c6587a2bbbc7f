package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"gpusweep/internal/api"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/process"
)

// maxFailures is how many failed pilots stop more being submitted. Slurm
// forgets a job some minutes after its end, and the launcher then tries again.
const maxFailures = 3

// A Launcher keeps a pool supplied with pilots. It has no state of its own:
// its pilots are the user's jobs that have its name, so it can be restarted at will.
type Launcher struct {
	Client *api.Client
	Labels []string
	// Dir is shared with the hosts, and holds the pilots' logs and credentials.
	Dir string
	// Command starts a pilot, given --token-file.
	Command []string
	// Args are for sbatch.
	Args           []string
	MaxPilots      int
	Time, Overhead time.Duration
	// CredentialsDir, if set, has a file for each host with its password to an external NATS.
	CredentialsDir string

	said     map[string]bool
	excluded map[string]string // what each waiting pilot was last told
}

// A pilot is one of the launcher's batch jobs.
type pilot struct {
	id, state string
	// host is where it runs, and pinned where it must.
	host, pinned string
}

func (p pilot) pending() bool { return p.state == "PENDING" }
func (p pilot) active() bool {
	return slices.Contains([]string{"PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "COMPLETING"}, p.state)
}

func (l *Launcher) pool() string { return node.PoolOf(l.Labels) }
func (l *Launcher) name() string { return "gpusweep-" + l.pool() }

// Run works until ctx ends, or the orchestrator refuses it. Pilots carry on without it.
func (l *Launcher) Run(ctx context.Context, interval time.Duration) error {
	lock := flock.New(filepath.Join(l.Dir, "launcher.lock"))
	if locked, err := lock.TryLock(); !locked {
		return cmp.Or(err, fmt.Errorf("another launcher is using %s", l.Dir))
	}
	defer lock.Close()
	if _, err := exec.LookPath("sbatch"); err != nil {
		return fmt.Errorf("this runs on a Slurm login node: %w", err)
	}
	l.said, l.excluded = map[string]bool{}, map[string]string{}
	slog.Info("launching pilots", "pool", l.pool(), "logs", l.Dir)
	for last, tick := "", time.Tick(interval); ; {
		switch err := l.pass(ctx); {
		case err == nil || ctx.Err() != nil:
			last = ""
		case errors.Is(err, errRefused):
			return err
		case err.Error() != last:
			last = err.Error()
			slog.Warn("launching failed; retrying", "cause", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
}

var errRefused = errors.New("the orchestrator refuses this launcher")

func (l *Launcher) pass(ctx context.Context) error {
	rows, err := query(ctx, 4, "squeue", "--user", strconv.Itoa(os.Getuid()), "--name", l.name(), "--states=all", "--format=%i|%T|%N|%n")
	if err != nil {
		return err
	}
	var pilots []pilot
	for _, row := range rows {
		pilots = append(pilots, pilot{row[0], row[1], row[2], row[3]})
	}
	wanted, err := l.Client.WantedPilots(ctx, api.Offer{Labels: l.Labels, Pilots: l.MaxPilots, Minutes: l.minutes()})
	if api.Refused(err) {
		return fmt.Errorf("%w: %w", errRefused, err)
	} else if err != nil {
		return err
	}
	if wanted.TooLong > 0 {
		l.warnOnce("long", "some queued jobs are too long for any pilot; raise --time", "minutes for a load", l.minutes())
	}
	return errors.Join(l.handOutCredentials(ctx, pilots), l.supply(ctx, pilots, wanted))
}

// minutes is what a pilot will have for a load once it has started.
func (l *Launcher) minutes() int { return int((l.Time - l.Overhead).Minutes()) - 1 }

func (l *Launcher) warnOnce(key, message string, args ...any) {
	if !l.said[key] {
		l.said[key] = true
		slog.Warn(message, args...)
	}
}

// supply submits the pilots that are wanted, and cancels the waiting ones that no longer are.
func (l *Launcher) supply(ctx context.Context, pilots []pilot, wanted *api.Wanted) error {
	hosts, err := l.hosts(ctx)
	if err != nil {
		return err
	}
	exclude, failures := wanted.Exclude, 0
	for _, p := range pilots {
		if p.state == "FAILED" {
			exclude, failures = append(exclude, p.host), failures+1
			l.warnOnce(p.id, "a pilot failed", "host", p.host, "log", filepath.Join(l.Dir, p.id+".log"))
			wanted.Hosts = slices.DeleteFunc(wanted.Hosts, func(host string) bool { return host == p.host })
		}
	}
	slices.Sort(exclude)
	exclude = slices.DeleteFunc(slices.Compact(exclude), func(host string) bool { _, known := hosts[host]; return !known }) // sbatch refuses those
	named := slices.DeleteFunc(wanted.Hosts, func(host string) bool { return !hosts[host] })
	more, room := wanted.Pilots, map[bool]int{true: l.MaxPilots, false: l.MaxPilots} // by whether they are pinned

	// Those that run come first, and of the others, those that have waited longest.
	pilots = slices.DeleteFunc(pilots, func(p pilot) bool { return !p.active() })
	slices.SortFunc(pilots, func(a, b pilot) int {
		return cmp.Or(cmp.Compare(len(b.host), len(a.host)), cmp.Compare(len(a.id), len(b.id)), cmp.Compare(a.id, b.id))
	})
	for _, p := range pilots {
		needed := p.pinned == "" && more > 0 || slices.Contains(named, p.pinned)
		named = slices.DeleteFunc(named, func(host string) bool { return host == p.pinned || host == p.host })
		if room[p.pinned != ""]--; p.pinned == "" && !slices.Contains(wanted.Present, p.host) {
			more--
		}
		switch {
		case !p.pending():
		case !needed:
			err = errors.Join(err, run(ctx, "scancel", "--state=PENDING", p.id))
		case p.pinned == "":
			err = errors.Join(err, l.reexclude(ctx, p, exclude))
		}
	}
	if failures >= maxFailures {
		return errors.Join(err, fmt.Errorf("%d pilots have just failed, so no more are submitted for now", failures))
	}
	for _, host := range named[:max(min(len(named), room[true]), 0)] {
		err = errors.Join(err, l.submit(ctx, "--nodelist="+host))
	}
	for i := 0; i < min(more, room[false]) && len(exclude) < len(hosts) && err == nil; i++ {
		err = l.submit(ctx, "--exclude="+strings.Join(exclude, ","))
	}
	return err
}

// hosts returns the cluster's, with whether each is in service.
func (l *Launcher) hosts(ctx context.Context) (map[string]bool, error) {
	rows, err := query(ctx, 2, "sinfo", "--Node", "--format=%N|%T")
	hosts := map[string]bool{}
	for _, row := range rows {
		hosts[row[0]] = !strings.HasPrefix(row[1], "drain") && !strings.HasPrefix(row[1], "down") && !strings.HasPrefix(row[1], "fail")
	}
	return hosts, err
}

// reexclude brings a waiting pilot up to date, without costing it its place in the queue.
func (l *Launcher) reexclude(ctx context.Context, p pilot, exclude []string) error {
	list := strings.Join(exclude, ",")
	if told, ok := l.excluded[p.id]; ok && told == list {
		return nil
	}
	err := run(ctx, "scontrol", "update", "JobId="+p.id, "ExcNodeList="+list)
	if err == nil {
		l.excluded[p.id] = list
	}
	return err
}

func (l *Launcher) submit(ctx context.Context, placement string) error {
	args := []string{
		"--parsable", "--job-name=" + l.name(), "--nodes=1", "--exclusive", "--no-requeue",
		fmt.Sprintf("--time=%.0f", math.Ceil(l.Time.Minutes())), "--output=" + filepath.Join(l.Dir, "%j.log"),
	}
	if args = append(args, l.Args...); !strings.HasSuffix(placement, "=") {
		args = append(args, placement)
	}
	var command []string
	for _, word := range l.Command {
		command = append(command, plan.Literal(word))
	}
	command = append(command, "--token-file", plan.Literal(l.Dir)+"/${SLURM_JOB_ID}"+tokenSuffix)
	out, err := process.Output(ctx, commandTimeout, "sbatch", append(args, "--wrap=exec "+plan.CommandLine(command))...)
	if err == nil {
		slog.Info("submitted a pilot", "job", strings.TrimSpace(string(out)), "placement", placement)
	}
	return err
}

func run(ctx context.Context, name string, args ...string) error {
	_, err := process.Output(ctx, commandTimeout, name, args...)
	return err
}
