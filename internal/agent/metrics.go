package agent

import (
	"cmp"
	"os"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
)

type metrics struct {
	attempts *prometheus.CounterVec
	stages   *prometheus.SummaryVec
	// unshipped is in bytes. behindSince is in Unix nanoseconds, and 0 while nothing waits.
	unshipped, behindSince atomic.Int64
}

func newMetrics(registry prometheus.Registerer, ready func() bool) *metrics {
	auto := promauto.With(registry)
	m := &metrics{
		attempts: auto.NewCounterVec(prometheus.CounterOpts{Name: "gpusweep_agent_attempts_total", Help: `Ended attempts by failure class, or "succeeded" or "cancelled".`}, []string{"class"}),
		stages:   auto.NewSummaryVec(prometheus.SummaryOpts{Name: "gpusweep_agent_stage_seconds", Help: "How long the stages of attempts took."}, []string{"stage"}),
	}
	gauge := func(name, help string, value func() float64) {
		auto.NewGaugeFunc(prometheus.GaugeOpts{Name: "gpusweep_agent_" + name, Help: help}, value)
	}
	gauge("ready", "Whether the host passes its checks and is not draining.", func() float64 {
		if ready() {
			return 1
		}
		return 0
	})
	gauge("unshipped_bytes", "Logs and results that are yet to be sent.", func() float64 { return float64(m.unshipped.Load()) })
	gauge("shipping_lag_seconds", "How long those have waited.", func() float64 {
		if since := m.behindSince.Load(); since != 0 {
			return time.Since(time.Unix(0, since)).Seconds()
		}
		return 0
	})
	return m
}

func (m *metrics) waiting(bytes int64) {
	if m.unshipped.Store(bytes); bytes == 0 {
		m.behindSince.Store(0)
	} else {
		m.behindSince.CompareAndSwap(0, time.Now().UnixNano())
	}
}

// count adds an attempt that is over.
func (m *metrics) count(dir rundir.Dir) {
	var stages []job.StageStart
	var last journal.Event
	for _, name := range []string{journal.Runner, journal.Agent} {
		data, _ := os.ReadFile(dir.Path(name)) // a runner that never started has none
		events, _ := journal.Parse(data)
		for _, last = range events {
			if last.Stage != "" {
				stages = append(stages, job.StageStart{Stage: last.Stage, At: last.At})
			}
			if end := last.End; end != nil && name == journal.Agent {
				m.attempts.WithLabelValues(cmp.Or(cmp.Or(end.Failure, new(job.Failure)).Class, string(end.State))).Inc()
			}
		}
	}
	job.TimeStages(stages, last.At)
	for _, s := range stages {
		m.stages.WithLabelValues(string(s.Stage)).Observe(s.Seconds)
	}
}
