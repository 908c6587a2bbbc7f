package httpapi

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"gpusweep/internal/api"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
)

const scrapeTimeout = 5 * time.Second

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("gpusweep_"+name, help, labels, nil)
}

var (
	databaseUp   = describe("database_up", "Whether the other gpusweep metrics could be read.")
	jobCount     = describe("jobs", "Unfinished jobs.", "runner", "state")
	queueWait    = describe("queue_wait_seconds", "How long the oldest queued job has waited.", "runner")
	nodeState    = describe("node_state", "1 for the state that a node is in.", "pool", "node", "state")
	nodeOnline   = describe("node_online", "Whether a node holds its lease. A Slurm host has no value between pilots.", "pool", "node")
	attemptCount = describe("attempts_total", `Ended attempts by failure class, or "passed".`, "pool", "node", "class")
	stageTime    = describe("stage_seconds", "How long the stages of attempts took.", "pool", "stage")
	unshipped    = describe("unshipped_bytes", "Logs and results that a node had yet to send at its last heartbeat.", "pool", "node")
	setAside     = describe("set_aside_total", "Messages from agents that could not be acted on.")
	poolPaused   = describe("pool_paused", "Whether dispatch is stopped for an outage.", "pool")
)

// A collector reads the database at each scrape, so every orchestrator
// reports the same figures and a restart resets none.
type collector struct{ store *store.Store }

func metricsHandler(s *store.Store) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}

	backlogs, backlogErr := c.store.Backlogs(ctx)
	for _, b := range backlogs {
		gauge(jobCount, float64(b.Queued), b.Runner, "queued")
		gauge(jobCount, float64(b.Running), b.Runner, "running")
		gauge(queueWait, b.Wait, b.Runner)
	}
	pools, poolErr := c.store.Pools(ctx)
	for _, p := range pools {
		gauge(poolPaused, truth(p.Outage.State != ""), p.Name)
	}
	profiles, nodeErr := c.store.Profiles(ctx)
	for _, n := range profiles {
		if !n.Away() {
			gauge(nodeOnline, truth(n.Online), n.Pool, n.Name)
			gauge(unshipped, float64(n.Unshipped), n.Pool, n.Name)
		}
		for _, state := range node.States {
			gauge(nodeState, truth(n.State == state), n.Pool, n.Name, string(state))
		}
		for _, t := range append(n.Record.Classes(), node.Total{Class: "passed", Attempts: n.Passed}) {
			out <- prometheus.MustNewConstMetric(attemptCount, prometheus.CounterValue, float64(t.Attempts), n.Pool, n.Name, t.Class)
		}
	}
	stages, stageErr := c.store.StageTotals(ctx)
	for _, s := range stages {
		out <- prometheus.MustNewConstSummary(stageTime, s.Count, s.Seconds, nil, s.Pool, s.Stage)
	}
	latest, asideErr := c.store.SetAside(ctx, store.Page{Limit: 1})
	if asideErr == nil {
		out <- prometheus.MustNewConstMetric(setAside, prometheus.CounterValue, float64(append(latest, api.SetAside{})[0].ID))
	}
	gauge(databaseUp, truth(errors.Join(backlogErr, poolErr, nodeErr, stageErr, asideErr) == nil))
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
