package trace

import (
	"maps"
	"slices"
)

const (
	// A lone opening request with a reply this short is a title or a quota check.
	maxAsideOutput = 64
	// A fork this much later that shares little is a new session, not a compaction.
	maxCompactionGap = 3600
)

// A chain is a run of requests that each continue the one before.
type chain struct {
	requests []*entry
	shared   int // blocks in common with the request that it forked from
}

func (c *chain) tail() *entry { return c.requests[len(c.requests)-1] }

// split separates the agents that a recording interleaves. The first chain is
// the main conversation.
func split(requests []*entry) [][]*entry {
	requests = slices.SortedFunc(slices.Values(requests), byStart)
	// Requests set aside join the main conversation, but take no part in finding it.
	var aside, linked []*entry
	for _, r := range requests {
		if len(r.IDs) == 0 {
			aside = append(aside, r)
		} else {
			linked = append(linked, r)
		}
	}
	if len(linked) > 0 && standsAlone(linked[0], linked[1:]) {
		aside = append(aside, linked[0])
		linked = linked[1:]
	}

	f := forest{forks: map[*entry][]*chain{}}
	for _, r := range linked {
		f.place(r)
	}
	byPosition := func(a, b *entry) int { return a.position - b.position }
	for _, source := range slices.SortedFunc(maps.Keys(f.forks), byPosition) {
		f.compact(source)
	}

	chains := [][]*entry{aside}
	for i, c := range f.chains {
		if i == 0 {
			chains[0] = slices.SortedFunc(slices.Values(append(aside, c.requests...)), byStart)
		} else {
			chains = append(chains, c.requests)
		}
	}
	return chains
}

// standsAlone reports whether an opening request is no part of the conversation that follows it.
func standsAlone(first *entry, others []*entry) bool {
	if slices.ContainsFunc(others, func(r *entry) bool { return r.IDs[0] == first.IDs[0] }) {
		return false
	}
	if *first.Out <= maxAsideOutput {
		return true
	}
	own := slices.Sorted(slices.Values(first.IDs))
	recurs := func(id int64) bool {
		_, found := slices.BinarySearch(own, id)
		return found
	}
	return !slices.ContainsFunc(others, func(r *entry) bool { return slices.ContainsFunc(r.IDs, recurs) })
}

// A forest is the chains of one agent, as they are being found.
type forest struct {
	chains []*chain            // oldest first
	forks  map[*entry][]*chain // by the request that they forked from
}

// place extends the chain that r continues, or else opens one.
func (f *forest) place(r *entry) {
	var extends *chain
	var source *entry
	shared := 0
	for _, c := range f.chains {
		tail := c.tail()
		n := commonPrefix(tail.IDs, r.IDs)
		continues := n == len(tail.IDs) && follows(r, tail)
		if continues && (extends == nil || n > len(extends.tail().IDs)) {
			extends = c
		}
		// A fork's source is the request that it shares most with, and of equals the longest.
		winsTie := n > 0 && n == shared && len(tail.IDs) > len(source.IDs)
		if n > shared || winsTie {
			source = tail
			shared = n
		}
	}
	if extends != nil {
		extends.requests = append(extends.requests, r)
		return
	}
	c := &chain{requests: []*entry{r}, shared: shared}
	f.chains = append(f.chains, c)
	if source != nil {
		f.forks[source] = append(f.forks[source], c)
	}
}

// follows reports whether r could be the next request of the agent that made previous.
func follows(r, previous *entry) bool {
	return r.Model == previous.Model && previous.end() <= r.start()+epsilon
}

// compact joins a fork back on to a chain that never went on without it: the
// conversation did not branch, it only had its history cut.
func (f *forest) compact(source *entry) {
	i := slices.IndexFunc(f.chains, func(c *chain) bool { return c.tail() == source })
	if i < 0 {
		return
	}
	host := f.chains[i]
	for {
		next := f.continuation(source)
		if next == nil {
			return
		}
		forks := f.forks[source]
		delete(f.forks, source)
		host.requests = append(host.requests, next.requests...)
		f.chains = slices.DeleteFunc(f.chains, func(c *chain) bool { return c == next })
		source = host.tail()
		for _, c := range forks {
			c.shared = commonPrefix(source.IDs, c.requests[0].IDs)
			if c != next && c.shared > 0 {
				f.forks[source] = append(f.forks[source], c)
			}
		}
	}
}

// continuation returns the fork that goes on with a conversation after its history was cut, or nil.
func (f *forest) continuation(source *entry) (best *chain) {
	for _, c := range f.forks[source] {
		first := c.requests[0]
		stale := first.start()-source.end() > maxCompactionGap && 2*c.shared < len(source.IDs)
		if stale || !follows(first, source) || c.tail() == source {
			continue
		}
		if best == nil || c.shared > best.shared || (c.shared == best.shared && byStart(first, best.requests[0]) < 0) {
			best = c
		}
	}
	return best
}
