package roles

import (
	"fmt"

	"gpusweep/internal/job"
	"gpusweep/internal/recipes/gang"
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
func (s *Spec) place() (workers []*worker, size int, err error) {
	if s.GPUsPerHost < 1 || s.GPUsPerHost > maxGPUsPerHost {
		return nil, 0, fmt.Errorf("a host has from 1 to %d GPUs, not %d", maxGPUsPerHost, s.GPUsPerHost)
	}
	var next cursor
	for i := range s.Roles {
		role := &s.Roles[i]
		if role.GPUs < 1 {
			return nil, 0, fmt.Errorf("each %s worker needs at least one GPU, and has %d", role.Name, role.GPUs)
		}
		hostRemains := s.Hosts == 0 || next.host+1 < s.Hosts
		if role.Name == job.RoleDecode && next.gpu > 0 && !s.Colocate && hostRemains {
			next.nextHost()
		}
		for index := range role.Workers {
			if next.host+role.GPUs/s.GPUsPerHost > gang.MaxHosts {
				return nil, 0, fmt.Errorf("the workers need more than the limit of %d hosts", gang.MaxHosts)
			}
			w := &worker{role: role, index: index}
			s.placeWorker(w, &next)
			workers = append(workers, w)
			size = w.members[len(w.members)-1] + 1
		}
	}
	if len(workers) == 0 {
		return nil, 0, fmt.Errorf("there are no workers")
	}
	if s.Hosts > 0 && size > s.Hosts {
		return nil, 0, fmt.Errorf("the workers need %d hosts, and the recipe gives them %d", size, s.Hosts)
	}
	// Hosts that the workers leave over are taken only if a frontend would run on them.
	if s.Frontend.Kind != NoFrontend {
		size = max(size, min(s.Hosts, 1+s.Frontend.Replicas))
	}
	if s.DedicatedInfra {
		size++
		for _, w := range workers {
			for i := range w.members {
				w.members[i]++
			}
		}
	}
	return workers, size, nil
}

func (s *Spec) placeWorker(w *worker, next *cursor) {
	need := w.role.GPUs
	if next.gpu > 0 && next.gpu+need > s.GPUsPerHost {
		next.nextHost()
	}
	if need >= s.GPUsPerHost {
		hosts := (need + s.GPUsPerHost - 1) / s.GPUsPerHost
		w.members = count(next.host, hosts)
		w.gpus = count(0, s.GPUsPerHost)
		next.host += hosts
		return
	}
	w.members = []int{next.host}
	w.gpus = count(next.gpu, need)
	next.gpu += need
	if next.gpu == s.GPUsPerHost || s.Spread {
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
