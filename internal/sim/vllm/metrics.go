package vllm

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type metrics struct {
	handler                 http.Handler
	running, waiting, usage prometheus.Gauge

	prompt, generated             prometheus.Counter
	queries, hits                 prometheus.Counter
	externalQueries, externalHits prometheus.Counter
	drafts, draftTokens, accepted prometheus.Counter
	bySource, acceptedAt          *prometheus.CounterVec
}

func newMetrics(model string) *metrics {
	registry := prometheus.NewRegistry()
	labels := prometheus.Labels{"model_name": model, "engine": "0"}
	auto := promauto.With(prometheus.WrapRegistererWith(labels, registry))
	gauge := func(name string) prometheus.Gauge {
		return auto.NewGauge(prometheus.GaugeOpts{Name: "vllm:" + name, Help: "Simulated."})
	}
	counters := func(name string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: "vllm:" + name + "_total", Help: "Simulated."}, labels)
	}
	counter := func(name string) prometheus.Counter { return counters(name).WithLabelValues() }
	counter("num_preemptions")
	return &metrics{
		handler:         promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		running:         gauge("num_requests_running"),
		waiting:         gauge("num_requests_waiting"),
		usage:           gauge("kv_cache_usage_perc"),
		prompt:          counter("prompt_tokens"),
		generated:       counter("generation_tokens"),
		queries:         counter("prefix_cache_queries"),
		hits:            counter("prefix_cache_hits"),
		externalQueries: counter("external_prefix_cache_queries"),
		externalHits:    counter("external_prefix_cache_hits"),
		drafts:          counter("spec_decode_num_drafts"),
		draftTokens:     counter("spec_decode_num_draft_tokens"),
		accepted:        counter("spec_decode_num_accepted_tokens"),
		bySource:        counters("prompt_tokens_by_source", "source"),
		acceptedAt:      counters("spec_decode_num_accepted_tokens_per_pos", "position"),
	}
}

func (m *metrics) admitted(prompt, local, external int, offloads bool) {
	m.prompt.Add(float64(prompt))
	m.queries.Add(float64(prompt))
	m.hits.Add(float64(local))
	if offloads {
		m.externalQueries.Add(float64(prompt - local))
		m.externalHits.Add(float64(external))
	}
	m.bySource.WithLabelValues("local_cache_hit").Add(float64(local))
	m.bySource.WithLabelValues("external_kv_transfer").Add(float64(external))
	m.bySource.WithLabelValues("local_compute").Add(float64(prompt - local - external))
}

func (m *metrics) drafted(tokens, accepted int) {
	if tokens == 0 {
		return
	}
	m.drafts.Inc()
	m.draftTokens.Add(float64(tokens))
	m.accepted.Add(float64(accepted))
	for position := range accepted {
		m.acceptedAt.WithLabelValues(strconv.Itoa(position)).Inc()
	}
}
