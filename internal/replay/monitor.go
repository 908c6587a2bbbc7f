package replay

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gpusweep/internal/journal"
	"gpusweep/internal/results"
)

const (
	scrapeInterval = time.Second
	scrapeTimeout  = 10 * time.Second
	// flushEvery keeps the rows from being shipped a second at a time.
	flushEvery = 10
)

// A Monitor follows a server's Prometheus metrics, and writes them to journal.ServerFile as a time series.
type Monitor struct {
	// Close stops it.
	Close func()
	http  *http.Client
	url   string
	usage atomic.Pointer[float64]

	mu sync.Mutex
	// peaks has each gauge's highest value in the measured phase, and is nil outside it.
	peaks map[string]float64
}

// A scrape is every counter and gauge at one moment, by name and labels.
type scrape map[string]metric

type metric struct {
	results.Series
	counter bool
}

// StartMonitor starts one. A server without metrics leaves no file.
func StartMonitor(ctx context.Context, server, dir string) *Monitor {
	m := &Monitor{http: newHTTPClient(), url: server + "/metrics"}
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() { m.follow(ctx, filepath.Join(dir, journal.ServerFile)) })
	m.Close = func() { cancel(); following.Wait() }
	return m
}

// KVUsage is the latest share of the KV cache in use, or nil.
func (m *Monitor) KVUsage() *float64 { return m.usage.Load() }

func (m *Monitor) follow(ctx context.Context, path string) {
	var before []results.Series
	var rows []byte
	// No figure of the result comes from this file, so it is not worth failing a run for.
	flush := func() {
		if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err == nil {
			_, _ = f.Write(rows)
			f.Close()
		}
		rows = rows[:0]
	}
	_ = os.Remove(path) // an earlier run's, if any
	for written, tick := 0, time.Tick(scrapeInterval); ctx.Err() == nil; {
		if s, err := m.scrape(ctx); err == nil && len(s) > 0 { // a missed sample only risks missing a peak
			now := s.series(func(_ string, value metric) float64 { return value.Value })
			m.usage.Store((*float64)(results.KVUsage(now)))
			if written == 0 {
				rows = append(rows, results.TimelineHeader+"\n"...)
			}
			rows, before = append(rows, results.TimelineRow(time.Now(), before, now)+"\n"...), now
			if written++; written%flushEvery == 0 {
				flush()
			}
		}
		select {
		case <-ctx.Done():
		case <-tick:
		}
	}
	if len(rows) > 0 {
		flush()
	}
}

// measure begins the measured phase. stop returns nothing unless the first and
// last samples both succeeded, since counters would otherwise cover the wrong span.
func (m *Monitor) measure(ctx context.Context) (stop func() []results.Series) {
	m.mu.Lock()
	m.peaks = map[string]float64{}
	m.mu.Unlock()
	baseline, baselineErr := m.scrape(ctx)
	return func() []results.Series {
		last, err := m.scrape(ctx)
		if err != nil || baselineErr != nil {
			return nil
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		return last.series(func(key string, value metric) float64 {
			if value.counter {
				return value.Value - baseline[key].Value
			}
			return m.peaks[key]
		})
	}
}

func (s scrape) series(value func(key string, m metric) float64) (all []results.Series) {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		series := s[key].Series
		series.Value = value(key, s[key])
		all = append(all, series)
	}
	return all
}

func (m *Monitor) scrape(ctx context.Context) (scrape, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, m.url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := m.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, responseError(resp)
	}
	parser, s := expfmt.NewTextParser(model.UTF8Validation), scrape{}
	families, err := parser.TextToMetricFamilies(resp.Body)
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, family := range families {
		for _, sample := range family.GetMetric() {
			if key, value, ok := m.read(name, sample); ok {
				if s[key] = value; m.peaks != nil {
					m.peaks[key] = max(m.peaks[key], value.Value)
				}
			}
		}
	}
	return s, err
}

func (m *Monitor) read(name string, sample *dto.Metric) (key string, value metric, ok bool) {
	key = strings.TrimSuffix(name, "_total")
	value = metric{results.Series{Name: key, Endpoint: m.url, Value: sample.GetGauge().GetValue() + sample.GetCounter().GetValue()}, sample.GetCounter() != nil}
	for _, label := range sample.GetLabel() {
		key += fmt.Sprintf(" %s=%q", label.GetName(), label.GetValue())
		switch label.GetName() {
		case "engine":
			value.Engine = label.GetValue()
		case "source":
			value.Source = label.GetValue()
		}
	}
	finite := !math.IsNaN(value.Value) && !math.IsInf(value.Value, 0)
	return key, value, finite && !strings.HasSuffix(name, "_created") && (value.counter || sample.GetGauge() != nil)
}
