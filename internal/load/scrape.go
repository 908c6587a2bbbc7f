package load

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"gpusweep/internal/measure"
)

const scrapeTimeout = 10 * time.Second

// A scrape is every counter and gauge at one moment, by endpoint, name and labels.
type scrape map[string]metric

type metric struct {
	measure.Series
	isCounter bool
}

func (s scrape) series() []measure.Series {
	all := make([]measure.Series, 0, len(s))
	for _, key := range slices.Sorted(maps.Keys(s)) {
		all = append(all, s[key].Series)
	}
	return all
}

// scrapeAll fails if any endpoint does, since a sum without one of them would be wrong.
func (e endpoint) scrapeAll(ctx context.Context, urls []string) (scrape, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	parts := make([]scrape, len(urls))
	var group errgroup.Group
	for i, address := range urls {
		group.Go(func() (err error) {
			parts[i], err = e.scrapeOne(ctx, address)
			return unreadable(address, err)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	all := scrape{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all, nil
}

// unreadable names the address in an error of a scrape, without the password or query that it may have.
func unreadable(address string, err error) error {
	if err == nil {
		return nil
	}
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		err = withAddress.Err
	}
	u, parseErr := url.Parse(address)
	if parseErr != nil || u.Host == "" {
		return errors.New("an address of the metrics is not like http://127.0.0.1:8000/metrics")
	}
	return fmt.Errorf("the metrics at %s://%s%s cannot be read: %w", u.Scheme, u.Host, u.Path, err)
}

func (e endpoint) scrapeOne(ctx context.Context, address string) (scrape, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := e.call(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(resp.Body)
	if err != nil && e.quotesKey(err.Error()) {
		return nil, errors.New(keyWithheld)
	}
	if err != nil {
		return nil, err
	}
	s := scrape{}
	for name, family := range families {
		for _, sample := range family.GetMetric() {
			s.add(address, name, sample)
		}
	}
	return s, nil
}

// add keeps a sample if it is a finite counter or gauge.
func (s scrape) add(endpoint, name string, sample *dto.Metric) {
	stem, isTotal := strings.CutSuffix(name, "_total")
	m := metric{Series: measure.Series{Name: stem, Endpoint: endpoint, Labels: map[string]string{}}}
	switch {
	case strings.HasSuffix(name, "_created"): // the time at which a counter was made
		return
	case sample.Counter != nil:
		m.Value = sample.GetCounter().GetValue()
		m.isCounter = true
	case sample.Gauge != nil:
		m.Value = sample.GetGauge().GetValue()
	case sample.Untyped != nil:
		m.Value = sample.GetUntyped().GetValue()
		m.isCounter = isTotal
	default:
		return
	}
	if math.IsNaN(m.Value) || math.IsInf(m.Value, 0) {
		return
	}
	m.Mean = m.Value
	var key strings.Builder
	key.WriteString(endpoint + " " + name)
	for _, label := range sample.GetLabel() {
		m.Labels[label.GetName()] = label.GetValue()
		fmt.Fprintf(&key, " %s=%q", label.GetName(), label.GetValue())
	}
	s[key.String()] = m
}
