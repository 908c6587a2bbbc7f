package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gpusweep/internal/agent/peer"
	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/measure"
	"gpusweep/internal/plan"
)

const (
	// flushTimeout allows for a worker that refuses to flush while the last requests drain.
	flushTimeout = 2 * time.Minute
	// meterTimeout allows for a slow sample, which each call to a meter waits for.
	meterTimeout = 90 * time.Second
)

// beginLoad empties the workers' caches where the plan says to, and has the other members sample their GPUs.
func (m *member) beginLoad(ctx context.Context) error {
	for _, url := range m.Head.Flush {
		err := keepTrying(ctx, flushTimeout, func(ctx context.Context) error {
			_, err := request(ctx, http.MethodPost, url, nil)
			return err
		})
		if err != nil {
			return fmt.Errorf("emptying a worker's cache at %s: %w", url, err)
		}
	}
	var load peer.Load
	if shared := m.run.plan.SharedServer; shared != nil {
		load.Job = shared.Job
	}
	ctx, cancel := context.WithTimeout(ctx, meterTimeout)
	defer cancel()
	errs := m.forAll(func(index int) error {
		if index == m.Index {
			return nil
		}
		_, err := peer.StartMeter.Send(ctx, m.Hosts[index].Address, m.secret, load)
		return err
	})
	if err := m.firstError(errs); err != nil {
		m.run.logf("power is not measured on every member: %v", err) // the result will have no energy figures
	}
	return nil
}

// verifyGang checks, after a load, that every process of every member is still serving.
func (m *member) verifyGang(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, finalProbe+peerSilence)
	defer cancel()
	errs := m.forAll(func(index int) error {
		if index == m.Index {
			return m.verify(ctx)
		}
		_, err := peer.Verify.Send(limited, m.Hosts[index].Address, m.secret, peer.Nothing{})
		return err
	})
	if errs[m.Index] != nil {
		return errs[m.Index]
	}
	for index, err := range errs {
		if err != nil {
			// The member reports its own error. Quoting it here would have it counted against the head too.
			m.run.logf("the last call to %s: %v", m.Hosts[index].Name, err)
			return fmt.Errorf("the member %s did not last to the end of the run", m.Hosts[index].Name)
		}
	}
	return nil
}

// metricsURLs lists the metrics of every worker.
func (m *member) metricsURLs() []string {
	var urls []string
	for _, endpoint := range m.Head.Metrics {
		urls = append(urls, endpoint.URL)
	}
	return urls
}

// gangPower ends the sampling on every member. It returns the prefill GPUs' samples and then the decode GPUs'.
func (m *member) gangPower() ([][]measure.PowerSample, error) {
	ctx, cancel := context.WithTimeout(context.Background(), meterTimeout)
	defer cancel()
	prefill := make([][][]measure.PowerSample, len(m.Hosts))
	decode := make([][][]measure.PowerSample, len(m.Hosts))
	errs := m.forAll(func(index int) (err error) {
		var power peer.Power
		if index == m.Index {
			power, err = workersPower(m.run.meter, m.Processes)
		} else {
			power, err = peer.StopMeter.Send(ctx, m.Hosts[index].Address, m.secret, peer.Nothing{})
		}
		now := time.Now()
		prefill[index] = onOwnClock(power.Prefill, now)
		decode[index] = onOwnClock(power.Decode, now)
		return err
	})
	if err := m.firstError(errs); err != nil {
		return nil, err
	}
	return slices.Concat(slices.Concat(prefill...), slices.Concat(decode...)), nil
}

func onOwnClock(gpus [][]peer.Sample, now time.Time) [][]measure.PowerSample {
	converted := make([][]measure.PowerSample, len(gpus))
	for i, samples := range gpus {
		for _, sample := range samples {
			converted[i] = append(converted[i], measure.PowerSample{At: now.Add(-sample.Age), Watts: sample.Watts})
		}
	}
	return converted
}

// startMeter starts a follower's sampling for a load, in place of any that a failed or skipped load left running.
func (m *member) startMeter(ctx context.Context, load peer.Load) error {
	m.meterMu.Lock()
	defer m.meterMu.Unlock()
	if m.meter != nil {
		m.meter.stop()
	}
	dir := m.run.dir.Path(rundir.OutputDir)
	if load.Job != 0 {
		dir = filepath.Join(dir, load.Job.String())
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	m.meter = startMeter(ctx, filepath.Join(dir, journal.GPUFile))
	return nil
}

func (m *member) stopMeter() (peer.Power, error) {
	m.meterMu.Lock()
	defer m.meterMu.Unlock()
	if m.meter == nil {
		return peer.Power{}, errors.New("its GPUs were not being sampled")
	}
	stopped := m.meter
	m.meter = nil
	return workersPower(stopped, m.Processes)
}

// workersPower stops a meter, and divides its samples among the roles of a member's workers.
func workersPower(meter *meter, processes []plan.GangProcess) (peer.Power, error) {
	roles := map[int]job.Role{}
	for _, p := range processes {
		for _, gpu := range p.GPUs {
			roles[gpu] = p.Role
		}
	}
	sampled := meter.power(len(roles))
	if len(roles) == 0 {
		return peer.Power{}, nil
	}
	if len(sampled) != len(roles) {
		return peer.Power{}, errors.Join(fmt.Errorf("%d GPUs were sampled, and its workers have %d", len(sampled), len(roles)), meter.err)
	}
	var power peer.Power
	now := time.Now()
	for i, gpu := range slices.Sorted(maps.Keys(roles)) {
		var samples []peer.Sample
		for _, sample := range sampled[i] {
			samples = append(samples, peer.Sample{Age: now.Sub(sample.At), Watts: sample.Watts})
		}
		if roles[gpu] == job.RoleDecode {
			power.Decode = append(power.Decode, samples)
		} else {
			power.Prefill = append(power.Prefill, samples)
		}
	}
	return power, nil
}
