package scheduler

import (
	"fmt"
	"math"
	"slices"
	"time"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// shunFor is how long a host that could not take a job goes without another pilot.
const shunFor = 15 * time.Minute

// An Offer is what a Slurm launcher could start.
type Offer struct {
	// Labels are those of its pilots.
	Labels []string
	// Pilots is how many it may start at most.
	Pilots int
	// Minutes is how long a load each pilot has time for.
	Minutes int
	// GangHosts is how many hosts it may hold in all its allocations for gangs.
	GangHosts int
}

// Wanted is the pilots that a pool has work for, besides those that are running.
type Wanted struct {
	// Pilots may start on any hosts but those in Exclude.
	Pilots  int
	Exclude []string
	// Hosts are wanted by name, for a probe or a pinned job.
	Hosts []string
	// Present are the hosts whose pilots are taking work already.
	Present []string
	// TooLong counts the queued jobs that no pilot would have time for.
	TooLong int
	// Gangs has one allocation for each waiting gang that no present pilots can form.
	Gangs []node.Allocation
}

// Pilots asks the scheduler what it would do with the hosts that it does not have.
func Pilots(policy health.Policy, pool *health.Pool, queue []*job.Demand, offer Offer, now time.Time) Wanted {
	w := Wanted{Exclude: []string{}, Present: []string{}, Hosts: probed(policy, pool, offer, now)}
	v := policy.Review(pool, now)
	queue = slices.DeleteFunc(slices.Clone(queue), func(d *job.Demand) bool {
		tooLong := d.RunTime.Minutes() > float64(offer.Minutes)
		if tooLong {
			w.TooLong++
		}
		return tooLong
	})

	// A stranger is a host that nothing is known against. Its name is no hostname, unless a job is pinned to it.
	imagined := v
	imagined.Nodes = slices.Clone(v.Nodes)
	stranger := func(name string) node.Node {
		return node.Node{Name: name, Labels: offer.Labels, Online: true, Facts: node.Facts{GPUs: math.MaxInt, RDMA: []string{"any"}, Features: job.Features}}
	}
	for i := range offer.Pilots {
		imagined.Nodes = append(imagined.Nodes, stranger(fmt.Sprint("?", i)))
	}
	var named []string
	for _, d := range queue {
		for _, name := range append(slices.Clone(d.Only), d.Runner) {
			switch i := slices.IndexFunc(imagined.Nodes, func(n node.Node) bool { return n.Name == name }); {
			case i < 0 && name != d.Runner:
				imagined.Nodes, named = append(imagined.Nodes, stranger(name)), append(named, name)
			case i >= 0 && imagined.Nodes[i].Away() && usable(&imagined.Nodes[i], d, now):
				n := stranger(name)
				n.Standing = imagined.Nodes[i].Standing
				imagined.Nodes, named = append(slices.Delete(imagined.Nodes, i, i+1), n), append(named, name)
			}
		}
	}
	var work []*job.Demand
	for _, a := range Assign(&imagined, queue) {
		if pinned := len(a.Job.Only) > 0 || a.Job.Runner == a.Node; pinned && slices.Contains(named, a.Node) {
			w.Hosts = append(w.Hosts, a.Node)
		} else if a.Node[0] == '?' {
			work = append(work, a.Job)
		}
	}

	w.Pilots = len(work)
	for i := range v.Nodes {
		n := &v.Nodes[i]
		welcome := func(d *job.Demand) bool {
			return usable(n, d, now) && failuresOn(n.Name, d) <= fewestFailures(d, &v)
		}
		if n.Available() {
			w.Present = append(w.Present, n.Name)
		}
		if n.Bar(nil, job.Work) != nil || len(work) > 0 && !slices.ContainsFunc(work, welcome) {
			w.Exclude = append(w.Exclude, n.Name)
		}
	}
	slices.Sort(w.Hosts)
	w.Hosts = slices.Compact(w.Hosts)
	return w
}

// usable reports whether a pilot on a host could be expected to take a job.
// Old facts are not held against it, since only another pilot can renew them.
func usable(n *node.Node, d *job.Demand, now time.Time) bool {
	failing := (n.Facts.Unready != "" || n.Facts.Misses(d.Needs) != "") && (n.Online || now.Sub(n.LastHeartbeat) < shunFor)
	return !failing && d.Allows(n.Name) && n.Bar(d.Traits, d.Purpose) == nil
}

// probed returns the hosts without a pilot that the health code would test if they had one.
func probed(policy health.Policy, pool *health.Pool, offer Offer, now time.Time) []string {
	imagined, away := *pool, map[string]*node.Node{}
	imagined.Nodes = slices.Clone(pool.Nodes)
	for i := range imagined.Nodes {
		if n := &imagined.Nodes[i]; n.Away() && (n.Facts.Unready == "" || now.Sub(n.LastHeartbeat) >= shunFor) {
			n.Online, n.Running, n.Facts.Unready, n.Facts.Pilot = true, nil, "", &node.Pilot{MinutesLeft: offer.Minutes}
			away[n.Name] = n
		}
	}
	hosts := []string{}
	v := policy.Review(&imagined, now)
	for _, p := range v.Probes {
		// A routine check of speed is not worth a shared host's time.
		if n := away[p.Node]; n != nil && (len(n.Cases) > 0 || v.Outage.State != "") {
			hosts = append(hosts, p.Node)
		}
	}
	return hosts
}
