package layout

import (
	"fmt"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
)

// maxGPUsPerHost is far above any real host. It keeps a mistyped number from making a huge plan.
const maxGPUsPerHost = 64

// A worker is one engine of a role, placed on its hosts.
type worker struct {
	role  *Role
	index int
	// members are its hosts, with the leader first, and gpus are those that it has on each.
	members []int
	gpus    []int
}

func (w *worker) leader() int { return w.members[0] }
func (w *worker) wide() bool  { return len(w.members) > 1 }

// A cursor is the next free GPU, as workers are placed one after another.
type cursor struct {
	host, gpu int
}

func (c *cursor) nextHost() {
	c.host++
	c.gpu = 0
}

// place lays out every worker, and returns them with the size of the gang.
func (t *Topology) place() (workers []*worker, size int, err error) {
	if t.GPUsPerHost < 1 || t.GPUsPerHost > maxGPUsPerHost {
		return nil, 0, fmt.Errorf("a host has from 1 to %d GPUs, not %d", maxGPUsPerHost, t.GPUsPerHost)
	}
	var next cursor
	for i := range t.Roles {
		role := &t.Roles[i]
		if role.GPUs < 1 {
			return nil, 0, fmt.Errorf("each %s worker needs at least one GPU, and has %d", role.Name, role.GPUs)
		}
		hostRemains := t.Hosts == 0 || next.host+1 < t.Hosts
		if role.Name == job.RoleDecode && next.gpu > 0 && !t.Colocate && hostRemains {
			next.nextHost()
		}
		for index := range role.Workers {
			if next.host+role.GPUs/t.GPUsPerHost > launch.MaxHosts {
				return nil, 0, fmt.Errorf("the workers need more than the limit of %d hosts", launch.MaxHosts)
			}
			w := &worker{role: role, index: index}
			t.placeWorker(w, &next)
			workers = append(workers, w)
			size = w.members[len(w.members)-1] + 1
		}
	}
	if len(workers) == 0 {
		return nil, 0, fmt.Errorf("there are no workers")
	}
	if t.Hosts > 0 && size > t.Hosts {
		return nil, 0, fmt.Errorf("the workers need %d hosts, and the recipe gives them %d", size, t.Hosts)
	}
	// Hosts that the workers leave over are taken only if a frontend would run on them.
	if !t.direct() {
		size = max(size, min(t.Hosts, 1+t.Frontend.Replicas))
	}
	if t.DedicatedInfra {
		size++
		for _, w := range workers {
			for i := range w.members {
				w.members[i]++
			}
		}
	}
	return workers, size, nil
}

func (t *Topology) placeWorker(w *worker, next *cursor) {
	need := w.role.GPUs
	if next.gpu > 0 && next.gpu+need > t.GPUsPerHost {
		next.nextHost()
	}
	if need >= t.GPUsPerHost {
		hosts := (need + t.GPUsPerHost - 1) / t.GPUsPerHost
		w.members = count(next.host, hosts)
		w.gpus = count(0, t.GPUsPerHost)
		next.host += hosts
		return
	}
	w.members = []int{next.host}
	w.gpus = count(next.gpu, need)
	next.gpu += need
	if next.gpu == t.GPUsPerHost || t.Spread {
		next.nextHost()
	}
}

// count returns n numbers in a row, from first.
func count(first, n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = first + i
	}
	return numbers
}
