package replay

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gpusweep/internal/results"
)

const (
	scrapeInterval = time.Second
	scrapeTimeout  = 10 * time.Second
)

// A scraper follows the server's Prometheus metrics through the measured phase.
type scraper struct {
	http *http.Client
	url  string

	baseline map[string]float64 // counters as the phase began
	series   map[string]results.Series
}

// watch takes a baseline and then samples until stop is called. stop returns
// nothing unless the first and last samples both succeeded, since counters
// would otherwise cover the wrong span.
func watch(ctx context.Context, client *http.Client, url string) (stop func() []results.Series) {
	s := &scraper{http: client, url: url, baseline: map[string]float64{}, series: map[string]results.Series{}}
	if s.sample(ctx, true) != nil {
		return func() []results.Series { return nil }
	}
	sampling, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		for tick := time.Tick(scrapeInterval); ; {
			select {
			case <-sampling.Done():
				return
			case <-tick:
				_ = s.sample(sampling, false) // a missed sample only risks missing a peak
			}
		}
	})
	return func() (series []results.Series) {
		cancel()
		wg.Wait()
		if s.sample(ctx, false) != nil {
			return nil
		}
		for _, key := range slices.Sorted(maps.Keys(s.series)) {
			series = append(series, s.series[key])
		}
		return series
	}
}

func (s *scraper) sample(ctx context.Context, first bool) error {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return err
	}
	resp, err := s.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return responseError(resp)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(resp.Body)
	for name, family := range families {
		for _, m := range family.GetMetric() {
			if !strings.HasSuffix(name, "_created") {
				s.record(strings.TrimSuffix(name, "_total"), m, first)
			}
		}
	}
	return err
}

func (s *scraper) record(name string, m *dto.Metric, first bool) {
	series, key := results.Series{Name: name, Endpoint: s.url}, name
	for _, label := range m.GetLabel() {
		key += fmt.Sprintf(" %s=%q", label.GetName(), label.GetValue())
		switch label.GetName() {
		case "engine":
			series.Engine = label.GetValue()
		case "source":
			series.Source = label.GetValue()
		}
	}
	switch {
	case m.GetGauge() != nil:
		series.Value = max(s.series[key].Value, m.GetGauge().GetValue())
	case m.GetCounter() == nil:
		return
	case first:
		s.baseline[key] = m.GetCounter().GetValue()
	default:
		series.Value = m.GetCounter().GetValue() - s.baseline[key]
	}
	s.series[key] = series
}
