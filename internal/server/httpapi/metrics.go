package httpapi

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"gpusweep/internal/node"
	"gpusweep/internal/server/control"
	"gpusweep/internal/store"
)

const scrapeTimeout = 5 * time.Second

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("gpusweep_"+name, help, labels, nil)
}

var (
	databaseUp   = describe("database_up", "Whether the database answers queries and takes writes.")
	failedPasses = describe("failed_passes_total",
		"Passes of a background loop that failed, in this orchestrator.", "loop")
	jobCount   = describe("jobs", "Unfinished jobs.", "runner", "state")
	queueWait  = describe("queue_wait_seconds", "How long the oldest queued job has waited.", "runner")
	nodeState  = describe("node_state", "1 for the state that a node is in.", "pool", "node", "state")
	nodeOnline = describe("node_online", "Whether a node holds its lease. A Slurm host has no value between pilots.",
		"pool", "node")
	attemptCount = describe("attempts_total", `Ended attempts by failure class, or "passed".`, "pool", "node", "class")
	stageTime    = describe("stage_seconds", "How long the stages of attempts took.", "pool", "stage")
	unshipped    = describe("unshipped_bytes", "Logs and results that a node had yet to send at its last heartbeat.",
		"pool", "node")
	setAside   = describe("set_aside_total", "Messages from agents that could not be acted on.")
	poolPaused = describe("pool_paused", "Whether dispatch is stopped for an outage.", "pool")
)

// A collector reads the database at each scrape, so every orchestrator reports
// the same figures and a restart resets none. Only failed passes are its own.
type collector struct {
	store   *store.Store
	control *control.Controller
}

func metricsHandler(s *store.Store, c *control.Controller) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s, c}, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	out := scrape(metrics)
	for loop, count := range c.control.FailedPasses() {
		out.counter(failedPasses, float64(count), loop)
	}
	err := errors.Join(
		c.collectQueue(ctx, out), c.collectPools(ctx, out), c.collectNodes(ctx, out),
		c.collectStages(ctx, out), c.collectSetAside(ctx, out), c.store.Check(ctx),
	)
	out.flag(databaseUp, err == nil)
}

func (c collector) collectQueue(ctx context.Context, out scrape) error {
	backlogs, err := c.store.Backlogs(ctx)
	if err != nil {
		return err
	}
	for _, b := range backlogs {
		out.gauge(jobCount, float64(b.Queued), b.Runner, "queued")
		out.gauge(jobCount, float64(b.Running), b.Runner, "running")
		out.gauge(queueWait, b.Wait, b.Runner)
	}
	return nil
}

func (c collector) collectPools(ctx context.Context, out scrape) error {
	pools, err := c.store.Pools(ctx)
	if err != nil {
		return err
	}
	for _, p := range pools {
		out.flag(poolPaused, p.Outage.State != "", p.Name)
	}
	return nil
}

func (c collector) collectNodes(ctx context.Context, out scrape) error {
	profiles, err := c.store.Profiles(ctx)
	if err != nil {
		return err
	}
	for _, n := range profiles {
		if !n.Away() {
			out.flag(nodeOnline, n.Online, n.Pool, n.Name)
			out.gauge(unshipped, float64(n.Unshipped), n.Pool, n.Name)
		}
		for _, state := range node.States {
			out.flag(nodeState, n.State == state, n.Pool, n.Name, string(state))
		}
		out.counter(attemptCount, float64(n.Passed), n.Pool, n.Name, "passed")
		for _, failures := range n.Record.Classes() {
			out.counter(attemptCount, float64(failures.Attempts), n.Pool, n.Name, failures.Class)
		}
	}
	return nil
}

func (c collector) collectStages(ctx context.Context, out scrape) error {
	stages, err := c.store.StageTotals(ctx)
	if err != nil {
		return err
	}
	for _, s := range stages {
		out <- prometheus.MustNewConstSummary(stageTime, s.Count, s.Seconds, nil, s.Pool, s.Stage)
	}
	return nil
}

func (c collector) collectSetAside(ctx context.Context, out scrape) error {
	latest, err := c.store.SetAside(ctx, store.Page{Limit: 1})
	if err != nil {
		return err
	}
	var total int64
	if len(latest) > 0 {
		total = latest[0].ID // old messages are deleted, but the ids go on counting
	}
	out.counter(setAside, float64(total))
	return nil
}

// A scrape receives the metrics of one request.
type scrape chan<- prometheus.Metric

func (s scrape) gauge(d *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
}

func (s scrape) counter(d *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, value, labels...)
}

// flag is a gauge that is 1 or 0.
func (s scrape) flag(d *prometheus.Desc, on bool, labels ...string) {
	value := 0.0
	if on {
		value = 1
	}
	s.gauge(d, value, labels...)
}
