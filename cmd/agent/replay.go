package main

import (
	"cmp"
	"context"
	"math"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpusweep/internal/analysis"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/load"
	"gpusweep/internal/load/trace"
	"gpusweep/internal/measure"
)

// The limits of `agent replay`. A client has only so many ports for its connections to one server.
const (
	maxLanes    = 25_000
	maxTokens   = 16_000_000
	maxRequests = 10_000_000
)

// The flags that only one of the two loads has.
var (
	traceFlags = []string{"traces", "duration", "max-context-length"}
	fixedFlags = []string{"isl", "osl", "requests", "request-rate", "range-ratio", "seed", "chat"}
)

// replayOptions are the flags of `agent replay`.
type replayOptions struct {
	load.Config
	flags      *pflag.FlagSet
	traces     string
	maxContext int
	rangeRatio float64
}

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Measure any OpenAI-compatible server, with traces or with prompts of fixed length",
		Example: `  agent replay --url http://127.0.0.1:8000 --model my-model --traces traces/ \
    --concurrency 8 --duration 15m --out run1
  agent replay --url http://127.0.0.1:8000 --model my-model --isl 8192 --osl 1024 --concurrency 64 --out run2
  agent replay --url http://127.0.0.1:8000 --model my-model --isl 1024 --osl 256 --request-rate 20 --out run3`,
		Args: cobra.NoArgs,
	}
	o := newReplayOptions(cmd.Flags())
	cli.Require(cmd, "url", "model", "out")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := o.check(); err != nil {
			return err
		}
		summary, notes, err := o.run(cmd.Context())
		if err != nil {
			return err
		}
		for _, warning := range notes.Warnings {
			cmd.PrintErrln("warning:", warning)
		}
		for _, remark := range notes.Run.Remarks {
			cmd.PrintErrln("note:", remark)
		}
		cmd.PrintErrln("wrote", filepath.Join(o.Dir, journal.ResultFile))
		var columns []cli.Column[job.Summary]
		for _, figure := range analysis.Headline {
			columns = append(columns, cli.Column[job.Summary]{Heading: figure.Heading, Cell: figure.Text})
		}
		return cli.PrintColumns(cmd.OutOrStdout(), false, columns, []job.Summary{summary})
	}
	return cmd
}

func newReplayOptions(f *pflag.FlagSet) *replayOptions {
	o := &replayOptions{flags: f}
	o.Point = job.Point{PP: 1, DCP: 1, PCP: 1, EP: 1}
	o.Duration = time.Hour
	o.StallTimeout = 10 * time.Minute

	f.StringVar(&o.URL, "url", "", "the server's address, such as http://127.0.0.1:8000")
	f.StringVar(&o.Point.Model, "model", "", "the name that the server serves the model under")
	f.StringVar(&o.Dir, "out", "", "the directory for result.json, requests.jsonl and server.csv")
	f.IntVar(&o.Point.Conc, "concurrency", 1,
		"how many conversations or requests go on at once; under --request-rate there is no limit unless this is given")
	f.IntVar(&o.Warmup, "warmup-requests-per-lane", 10,
		"how many unmeasured requests go first, for each unit of concurrency; with --isl it is 2 unless given")
	f.IntVar(&o.Point.TP, "gpus", 1, "the number of GPUs to divide throughput by")
	f.Var((*cli.Duration)(&o.StallTimeout), "stall-timeout", "how long to wait on a server that sends nothing")
	f.StringArrayVar(&o.MetricsURLs, "metrics-url", nil,
		"where the server's Prometheus metrics are, if not at /metrics; repeat it for several workers")

	f.StringVar(&o.traces, "traces", "", "replay this trace file, or this directory of them")
	f.Var((*cli.Duration)(&o.Duration), "duration", "how long to measure the traces, in seconds or as 15m")
	f.IntVar(&o.maxContext, "max-context-length", 0, "leave out the traces that need more tokens than this")

	f.IntVar(&o.Point.ISL, "isl", 0, "send prompts of up to this many tokens, in place of traces")
	f.IntVar(&o.Point.OSL, "osl", 0, "with --isl, ask for replies of up to this many tokens")
	f.Float64Var(&o.rangeRatio, "range-ratio", measure.RangeRatio,
		"the shortest prompt and reply, as a share of --isl and --osl; 1 makes all the same length")
	f.IntVar(&o.Fixed.Requests, "requests", 0,
		"with --isl, how many requests to measure (default 10 for each unit of concurrency, or 30 s of --request-rate)")
	f.Float64Var(&o.Fixed.Rate, "request-rate", 0,
		"with --isl, send this many requests a second, at random times (default: each as soon as another ends)")
	f.Uint64Var(&o.Fixed.Seed, "seed", 0, "with --isl, the seed for the lengths and the times of the requests")
	f.BoolVar(&o.Chat, "chat", false,
		"with --isl, send the prompts as chat messages, through the server's chat template")
	return o
}

// firstGiven returns the first of some flags that is on the command line, or "".
func (o *replayOptions) firstGiven(names []string) string {
	for _, name := range names {
		if o.flags.Changed(name) {
			return name
		}
	}
	return ""
}

func (o *replayOptions) check() error {
	forTraces := o.firstGiven(traceFlags)
	forFixed := o.firstGiven(fixedFlags)
	switch {
	case forTraces != "" && forFixed != "":
		return cli.Usagef("--%s is for traces and --%s for fixed lengths; give only one of them", forTraces, forFixed)
	case o.traces == "" && (!o.flags.Changed("isl") || !o.flags.Changed("osl")):
		return cli.Usagef("give --traces, or both --isl and --osl")
	case o.Point.Conc < 1 || o.Point.Conc > maxLanes:
		return cli.Usagef("--concurrency must be from 1 to %d", maxLanes)
	case o.Point.TP < 1:
		return cli.Usagef("--gpus must be at least 1")
	case o.Warmup < 0 || o.Warmup > maxRequests/o.Point.Conc:
		return cli.Usagef("--warmup-requests-per-lane must be from 0 to %d", maxRequests/o.Point.Conc)
	case o.maxContext < 0:
		return cli.Usagef("--max-context-length may not be negative")
	case o.traces != "":
		return nil
	case min(o.Point.ISL, o.Point.OSL) < 1 || max(o.Point.ISL, o.Point.OSL) > maxTokens:
		return cli.Usagef("--isl and --osl must be from 1 to %d", maxTokens)
	case !(o.rangeRatio >= 0 && o.rangeRatio <= 1):
		return cli.Usagef("--range-ratio must be from 0 to 1")
	case o.flags.Changed("requests") && (o.Fixed.Requests < 1 || o.Fixed.Requests > maxRequests):
		return cli.Usagef("--requests must be from 1 to %d", maxRequests)
	case o.flags.Changed("request-rate") && !(o.Fixed.Rate >= 0.001):
		return cli.Usagef("--request-rate must be at least 0.001 requests a second")
	}
	return nil
}

func (o *replayOptions) run(ctx context.Context) (job.Summary, *measure.Notes, error) {
	if o.traces == "" {
		result, err := load.RunFixed(ctx, o.fixedConfig())
		if err != nil {
			return job.Summary{}, nil, err
		}
		return result.Summary(), &result.Notes, nil
	}
	cfg := o.Config
	cfg.Corpus = trace.Open(ctx, o.traces, o.maxContext)
	cfg.Dataset = measure.Dataset{SourceType: "local", Path: o.traces}
	result, err := load.Run(ctx, cfg)
	if err != nil {
		return job.Summary{}, nil, err
	}
	return result.Summary(), &result.Notes, nil
}

func (o *replayOptions) fixedConfig() load.Config {
	cfg := o.Config
	cfg.Point.Scenario = job.FixedSeqLen
	cfg.Fixed.RangeRatio = &o.rangeRatio
	if math.IsInf(cfg.Fixed.Rate, 1) { // the way that other clients write no limit
		cfg.Fixed.Rate = 0
	}
	warmupPerLane := measure.WarmupPerLane
	if o.flags.Changed("warmup-requests-per-lane") {
		warmupPerLane = o.Warmup
	}
	cfg.Fixed.Warmup = new(warmupPerLane * cfg.Point.Conc)

	if cfg.Fixed.Rate > 0 && !o.flags.Changed("concurrency") {
		// The rate alone makes the load, so there is a lane for every request that can be in flight.
		const measuredSeconds = 30
		perSecond := int(math.Ceil(min(cfg.Fixed.Rate, maxRequests/measuredSeconds)))
		cfg.Fixed.Requests = cmp.Or(cfg.Fixed.Requests, measuredSeconds*perSecond)
		cfg.Fixed.Warmup = new(min(warmupPerLane*perSecond, cfg.Fixed.Requests))
		cfg.Point.Conc = min(cfg.Fixed.Requests, maxLanes)
	}
	return cfg
}
