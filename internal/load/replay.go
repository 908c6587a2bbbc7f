package load

import (
	"cmp"
	"context"
	"errors"

	"github.com/google/uuid"

	"gpusweep/internal/load/trace"
	"gpusweep/internal/load/workload"
	"gpusweep/internal/measure"
)

// Run replays the corpus and writes its files. If the run fails after
// requests were sent, the files are still written, with the cause as a warning.
func Run(ctx context.Context, cfg Config) (*measure.Aggregate, error) {
	cfg.Grace = cmp.Or(cfg.Grace, defaultGrace)
	// The corpus is being read while the client calibrates. An error in it is the one to report.
	c, err := newClient(ctx, cfg, workload.AgentX)
	_, corpusErr := cfg.Corpus.First(cfg.Point.Conc)
	if err != nil {
		return nil, cmp.Or(corpusErr, err)
	}
	if corpusErr != nil {
		return nil, errors.Join(corpusErr, c.close())
	}

	corpus := func(n int) []*trace.Trace {
		traces, _ := cfg.Corpus.First(n) // a bad trace further on fails the run before it measures
		return traces
	}
	lanes := cfg.Point.Conc
	p := &replayer{client: c, schedule: newSchedule(corpus, lanes, uuid.NewString()), tally: tally{lanes: lanes}}
	runErr := p.run(ctx)
	if err := c.close(); err != nil {
		return nil, errors.Join(runErr, err)
	}
	records, err := c.log.read()
	if err != nil {
		return nil, errors.Join(runErr, err)
	}

	a := p.aggregate(records)
	a.Dataset.Entries = len(corpus(0))
	failure := cmp.Or(runErr, measure.Check(a))
	if failure != nil {
		a.Warn("the run failed: %v", failure)
	}
	return a, errors.Join(failure, WriteResult(cfg.Dir, a))
}

func (p *replayer) aggregate(records []measure.Record) *measure.Aggregate {
	a := measure.New(p.Point, measure.Observed{Records: records, CutOff: p.tally.cutOff, Server: p.readings})
	a.Dataset = p.Dataset
	a.SetPoolTokens(p.PoolTokens)
	p.describe(&a.Notes, p.readings, p.bottleneck)
	p.tally.warn(&a.Notes)
	a.Run.Duration = measure.Number(p.Duration.Seconds())
	a.Run.Warmup = p.Warmup
	a.Run.ContextOverflows = p.tally.overflows
	return a
}
