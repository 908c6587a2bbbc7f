package load

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// flights knows the requests in flight, and when the server last sent anything for each.
type flights struct {
	epoch time.Time

	mu   sync.Mutex
	open map[*flight]struct{}
	// lastEvent is when a request last ended, or was sent while none was in flight.
	lastEvent time.Duration
	// longestWait is the longest that any request has waited for its first content.
	longestWait time.Duration
}

// A flight is one request. Its times count from the epoch.
type flight struct {
	cancel context.CancelCauseFunc
	sent   time.Duration
	// lastContent is when content last arrived, or 0.
	lastContent atomic.Int64
}

func newFlights() *flights { return &flights{epoch: time.Now(), open: map[*flight]struct{}{}} }

func (f *flights) now() time.Duration { return time.Since(f.epoch) }

// begin adds a request, which must be sent under the returned context.
func (f *flights) begin(ctx context.Context) (context.Context, *flight) {
	ctx, cancel := context.WithCancelCause(ctx)
	one := &flight{cancel: cancel, sent: f.now()}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.open) == 0 {
		f.lastEvent = one.sent
	}
	f.open[one] = struct{}{}
	return ctx, one
}

// noteContent notes that content has arrived for a request, some time after it was sent.
func (f *flights) noteContent(one *flight, after time.Duration) {
	before := one.lastContent.Swap(int64(one.sent + after))
	if before == 0 {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.longestWait = max(f.longestWait, after)
	}
}

// takeLongestWait returns the longest wait for a first content since it was last called.
func (f *flights) takeLongestWait() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	longest := f.longestWait
	f.longestWait = 0
	return longest
}

func (f *flights) end(one *flight) {
	one.cancel(nil)
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.open, one)
	f.lastEvent = f.now()
}

func (f *flights) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.open)
}

// silence is how long requests have been in flight with nothing arriving for any of them.
func (f *flights) silence() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.open) == 0 {
		return 0
	}
	latest := f.lastEvent
	for one := range f.open {
		latest = max(latest, time.Duration(one.lastContent.Load()))
	}
	return f.now() - latest
}

// cancelSilent ends the requests for which nothing has arrived for some time.
func (f *flights) cancelSilent(atLeast time.Duration, cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.now()
	for one := range f.open {
		if now-max(one.sent, time.Duration(one.lastContent.Load())) >= atLeast {
			one.cancel(cause)
		}
	}
	f.lastEvent = now
}
