package control

import (
	"slices"
	"sync"
	"time"
)

// pendingPools collects the reasons for a dispatch pass, so that many reasons cost one pass.
type pendingPools struct {
	wake chan struct{}

	mu    sync.Mutex
	names []string
	// allDue is when a pass must next look at every pool, for what time and other orchestrators have changed.
	allDue time.Time
}

// add asks for a pass over one pool.
func (p *pendingPools) add(pool string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.names, pool) {
		p.names = append(p.names, pool)
	}
	p.signal()
}

// addAll asks for a pass over every pool.
func (p *pendingPools) addAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.allDue = time.Time{}
	p.signal()
}

func (p *pendingPools) signal() {
	select {
	case p.wake <- struct{}{}:
	default: // a pass is due already
	}
}

// take returns the pools that were asked for, and whether to look at all the
// others too. If so, that is next due after an interval.
func (p *pendingPools) take(now time.Time, interval time.Duration) (names []string, all bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	names = p.names
	p.names = nil
	all = now.After(p.allDue)
	if all {
		p.allDue = now.Add(interval)
	}
	return names, all
}
