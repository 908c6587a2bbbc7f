package load

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gpusweep/internal/journal"
	"gpusweep/internal/measure"
	"gpusweep/internal/plan"
)

const (
	scrapeInterval = time.Second
	// rowsPerWrite keeps the rows from being shipped a second at a time.
	rowsPerWrite = 10
)

// A Monitor follows a server's Prometheus metrics, and writes them to journal.ServerFile as a time series.
type Monitor struct {
	// server has the key for any of the urls that are on its host.
	server endpoint
	urls   []string
	// guessed is set if nobody named the address, so that the server need not have it.
	guessed bool
	engine  *plan.Telemetry
	usage   atomic.Pointer[float64]

	cancel    context.CancelFunc
	following sync.WaitGroup

	mu sync.Mutex
	// baseline is the scrape at the start of the measured phase, and is nil if that failed.
	baseline scrape
	// missed says why the first or the last scrape of that phase failed.
	missed error
	// gauges sums up each gauge since then, and is nil before.
	gauges map[string]gaugeHistory
}

// A gaugeHistory leaves zeros out of its mean, since an idle engine reports those for what it has not measured.
type gaugeHistory struct {
	peak, sum float64
	samples   int
}

// StartMonitor follows the metrics of a run's server until it is closed. A server without metrics leaves no file.
func StartMonitor(ctx context.Context, cfg Config) *Monitor {
	return startMonitor(ctx, cfg, endpoint{})
}

func startMonitor(ctx context.Context, cfg Config, server endpoint) *Monitor {
	m := &Monitor{server: server, urls: cfg.MetricsURLs, guessed: len(cfg.MetricsURLs) == 0, engine: cfg.Telemetry}
	// The metrics of somebody else's endpoint may count other users' requests, or be another replica's each time.
	if m.guessed && cfg.Point.Endpoint == "" {
		path := "/metrics"
		if cfg.Telemetry != nil {
			path = cfg.Telemetry.MetricsPath
		}
		m.urls = []string{cfg.EngineURL + path}
	}
	ctx, m.cancel = context.WithCancel(ctx)
	m.following.Go(func() { m.follow(ctx, filepath.Join(cfg.Dir, journal.ServerFile)) })
	return m
}

// Close stops the monitor, and writes its last rows.
func (m *Monitor) Close() {
	m.cancel()
	m.following.Wait()
}

// KVUsage is the latest share of the KV cache in use, or nil.
func (m *Monitor) KVUsage() *float64 { return m.usage.Load() }

func (m *Monitor) follow(ctx context.Context, path string) {
	_ = os.Remove(path) // an earlier run's, if any
	file := timelineFile{path: path}
	defer file.flush()
	var before measure.Readings
	for ticks := time.Tick(scrapeInterval); ctx.Err() == nil; {
		// A missed sample only risks missing a peak.
		if latest, _ := m.sample(ctx); len(latest) > 0 {
			now := measure.NewReadings(latest.series(), m.engine)
			m.usage.Store((*float64)(now.KVUsage()))
			file.add(measure.TimelineRow(time.Now(), before, now))
			before = now
		}
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
}

// sample scrapes the server, and adds its gauges to their history.
func (m *Monitor) sample(ctx context.Context) (scrape, error) {
	latest, err := m.server.scrapeAll(ctx, m.urls)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, metric := range latest {
		if m.gauges == nil || metric.isCounter || metric.Value == 0 {
			continue
		}
		history := m.gauges[key]
		history.peak = max(history.peak, metric.Value)
		history.sum += metric.Value
		history.samples++
		m.gauges[key] = history
	}
	return latest, nil
}

func (m *Monitor) beginMeasuring(ctx context.Context) {
	baseline, err := m.sample(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.baseline, m.missed = baseline, err
	m.gauges = map[string]gaugeHistory{}
}

// endMeasuring returns what the server reported of the measured phase. That is nothing
// unless the first and last scrapes both succeeded, since counters would cover the wrong span.
func (m *Monitor) endMeasuring(ctx context.Context) measure.Readings {
	last, err := m.sample(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.missed = cmp.Or(m.missed, err)
	if m.missed != nil {
		return measure.Readings{}
	}
	for key, metric := range last {
		if metric.isCounter {
			metric.Value -= m.baseline[key].Value
		} else {
			history := m.gauges[key]
			metric.Value = history.peak
			metric.Mean = history.sum / float64(max(history.samples, 1))
		}
		last[key] = metric
	}
	return measure.NewReadings(last.series(), m.engine)
}

// failure says why the measured phase has no readings. It is nil for a server that simply has no metrics.
func (m *Monitor) failure() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	refusal, refused := errors.AsType[*measure.RequestError](m.missed)
	if m.guessed && m.baseline == nil && refused && slices.Contains(noSuchPage, refusal.Code) {
		return nil
	}
	return m.missed
}

// noSuchPage are the statuses with which servers say that they have no metrics. The last is llama.cpp's.
var noSuchPage = []int{http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}

// A timelineFile is made when its first rows are written. No figure of a
// result comes from it, so a failure to write it is not worth failing a run for.
type timelineFile struct {
	path    string
	rows    int
	pending []byte
}

func (f *timelineFile) add(row string) {
	if f.rows == 0 {
		f.pending = append(f.pending, measure.TimelineHeader+"\n"...)
	}
	f.pending = append(f.pending, row+"\n"...)
	f.rows++
	if f.rows%rowsPerWrite == 0 {
		f.flush()
	}
}

func (f *timelineFile) flush() {
	if len(f.pending) == 0 {
		return
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err == nil {
		_, _ = file.Write(f.pending)
		file.Close()
	}
	f.pending = f.pending[:0]
}
