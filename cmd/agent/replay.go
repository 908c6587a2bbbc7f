package main

import (
	"context"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpusweep/internal/analysis"
	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/load"
	"gpusweep/internal/measure"
)

// The limits of `agent replay`.
const (
	maxTokens   = 16_000_000
	maxRequests = 10_000_000
	// The slowest rate or speed, and the fastest.
	leastLevel, mostLevel = 0.001, 1e6
)

// A source is one of the places that requests can come from.
type source struct {
	name string
	// flags has the one that chooses the source, and then those others of its flags that not every source has.
	flags []string
}

var sources = []source{
	{"traces", []string{"traces", "max-context-length"}},
	{"a workload", strings.Fields("workload max-context-length osl requests request-rate arrival speed seed chat")},
	{"fixed lengths", strings.Fields("isl osl range-ratio requests request-rate arrival seed chat")},
}

// replayOptions are the flags of `agent replay`.
type replayOptions struct {
	load.Config
	flags      *pflag.FlagSet
	traces     string
	workload   string
	rate       float64
	arrival    string
	rangeRatio float64
}

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Measure any OpenAI-compatible server, with your own traffic, traces or prompts of fixed length",
		Example: `  agent replay --url http://127.0.0.1:8000 --model my-model --traces traces/ \
    --concurrency 8 --duration 15m --out run1
  agent replay --url http://127.0.0.1:8000 --model my-model --isl 8192 --osl 1024 --concurrency 64 --out run2
  agent replay --url http://127.0.0.1:8000 --model my-model --isl 1024 --osl 256 --request-rate 20 --out run3
  agent replay --url https://llm.example.com/v1 --model my-model --api-key-env LLM_KEY \
    --workload chats.jsonl --request-rate 4 --duration 5m --goodput 'ttft < 2s, tpot < 50ms' --out run4`,
		Args: cobra.NoArgs,
	}
	o := newReplayOptions(cmd.Flags())
	cli.Require(cmd, "url", "model", "out")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := o.check(); err != nil {
			return err
		}
		result, err := o.run(cmd.Context())
		if err != nil {
			return err
		}
		notes := measure.NotesOf(result)
		for _, warning := range notes.Warnings {
			cmd.PrintErrln("warning:", warning)
		}
		for _, remark := range notes.Run.Remarks {
			cmd.PrintErrln("note:", remark)
		}
		cmd.PrintErrln("wrote", filepath.Join(o.Dir, journal.ResultFile))
		measured := []job.Result{{Point: o.config().Point, Measurement: job.Measurement{Summary: result.Summary()}}}
		var columns []cli.Column[job.Result]
		for _, figure := range analysis.FiguresOf(measured, analysis.Headline...) {
			columns = append(columns, cli.Column[job.Result]{Heading: figure.Heading, Cell: figure.Cell})
		}
		return cli.PrintColumns(cmd.OutOrStdout(), false, columns, measured)
	}
	return cmd
}

func newReplayOptions(f *pflag.FlagSet) *replayOptions {
	o := &replayOptions{flags: f}
	o.Point = job.Point{PP: 1, DCP: 1, PCP: 1, EP: 1}
	o.StallTimeout = 10 * time.Minute

	f.StringVar(&o.URL, "url", "", "the server's address, such as http://127.0.0.1:8000")
	f.StringVar(&o.Point.Model, "model", "", "the name that the server serves the model under")
	f.StringVar(&o.APIKeyEnv, "api-key-env", "", "the environment variable that holds the server's bearer token")
	f.StringVar(&o.Dir, "out", "", "the directory for result.json, requests.jsonl and server.csv")
	f.IntVar(&o.Point.Conc, "concurrency", 1,
		"how many conversations or requests go on at once; under --request-rate there is no limit unless this is given")
	f.IntVar(&o.Warmup, "warmup-requests-per-lane", 10,
		"how many unmeasured requests go first, for each unit of concurrency; without traces it is 2 unless given")
	f.IntVar(&o.Point.TP, "gpus", 1, "the number of GPUs to divide throughput by")
	f.Var((*cli.Duration)(&o.StallTimeout), "stall-timeout", "how long to wait on a server that sends nothing")
	f.StringArrayVar(&o.MetricsURLs, "metrics-url", nil,
		"where the server's Prometheus metrics are, if not at /metrics; repeat it for several workers")

	f.StringVar(&o.Point.Goodput, "goodput", "",
		"also count the requests that meet all of these limits, as in 'ttft < 2s, tpot < 50ms'")

	f.StringVar(&o.traces, "traces", "", "replay this file of AgentX's traces, or this directory of them")
	f.StringVar(&o.workload, "workload", "", "send the requests of this file: a Mooncake, Azure, BurstGPT or "+
		"Bailian trace, ShareGPT, an OpenAI batch, or JSONL of prompts or messages")
	f.Var((*cli.Duration)(&o.StopAfter), "duration", "how long to measure, in seconds or as 15m "+
		"(default 1h of traces; a workload goes once through, for at most 5m, or 1h under --speed)")
	f.IntVar(&o.MaxContext, "max-context-length", 0,
		"leave out the traces, or a workload's recorded requests, that need more tokens than this")

	f.IntVar(&o.Point.ISL, "isl", 0, "send prompts of up to this many tokens, in place of traces")
	f.IntVar(&o.Point.OSL, "osl", 0,
		"ask for replies of up to this many tokens; in a workload of text, only where a request has no limit")
	f.Float64Var(&o.rangeRatio, "range-ratio", measure.RangeRatio,
		"the shortest prompt and reply, as a share of --isl and --osl; 1 makes all the same length")
	f.IntVar(&o.Point.Requests, "requests", 0,
		"how many requests to measure (default with --isl: 10 for each unit of concurrency, or 30 s of --request-rate)")
	f.Float64Var(&o.rate, "request-rate", 0,
		"send this many requests a second, however many are in flight (default: each as soon as another ends)")
	f.StringVar(&o.arrival, "arrival", string(job.Poisson), "how --request-rate is spread: poisson, constant or bursty")
	f.Float64Var(&o.Point.Speed, "speed", 0,
		"send a workload's requests at their recorded times, this many times as fast")
	f.Uint64Var(&o.Fixed.Seed, "seed", 0, "the seed for the lengths and the times of the requests")
	f.BoolVar(&o.Chat, "chat", false, "send made-up prompts as chat messages, through the server's chat template")
	return o
}

// checkSource returns an error unless the flags name one source of requests, and are all for it.
func (o *replayOptions) checkSource() error {
	given := o.flags.Changed
	if o.traces == "" && o.workload == "" && (!given("isl") || !given("osl")) {
		return cli.Usagef("give --traces, or both --isl and --osl, or --workload")
	}
	chosen := sources[slices.IndexFunc(sources, func(s source) bool { return given(s.flags[0]) })]
	for _, other := range slices.Backward(sources) {
		for _, flag := range other.flags {
			if given(flag) && !slices.Contains(chosen.flags, flag) {
				return cli.Usagef("--%s is for %s and --%s for %s; give only one of them",
					chosen.flags[0], chosen.name, flag, other.name)
			}
		}
	}
	return nil
}

func (o *replayOptions) check() error {
	if err := o.checkSource(); err != nil {
		return err
	}
	given := o.flags.Changed
	if _, err := job.ParseLimits(o.Point.Goodput); err != nil && given("goodput") {
		return cli.Usagef("--goodput: %v", err)
	}
	isLength := func(tokens int) bool { return tokens >= 1 && tokens <= maxTokens }
	isLevel := func(level float64) bool { return level >= leastLevel && level <= mostLevel }
	switch {
	case o.Point.Conc < 1 || o.Point.Conc > load.MaxInFlight:
		return cli.Usagef("--concurrency must be from 1 to %d", load.MaxInFlight)
	case o.Point.TP < 1:
		return cli.Usagef("--gpus must be at least 1")
	case o.Warmup < 0 || o.Warmup > maxRequests/o.Point.Conc:
		return cli.Usagef("--warmup-requests-per-lane must be from 0 to %d", maxRequests/o.Point.Conc)
	case o.MaxContext < 0:
		return cli.Usagef("--max-context-length may not be negative")
	case given("isl") && !isLength(o.Point.ISL), given("osl") && !isLength(o.Point.OSL):
		return cli.Usagef("--isl and --osl must be from 1 to %d", maxTokens)
	case !(o.rangeRatio >= 0 && o.rangeRatio <= 1):
		return cli.Usagef("--range-ratio must be from 0 to 1")
	case given("requests") && (o.Point.Requests < 1 || o.Point.Requests > maxRequests):
		return cli.Usagef("--requests must be from 1 to %d", maxRequests)
	case given("request-rate") && !isLevel(o.rate) && !math.IsInf(o.rate, 1):
		return cli.Usagef("--request-rate must be at least %g requests a second, and at most %.0f",
			leastLevel, mostLevel)
	case given("speed") && !isLevel(o.Point.Speed):
		return cli.Usagef("--speed must be from %g to %.0f", leastLevel, mostLevel)
	case given("speed") && (given("request-rate") || given("concurrency")):
		return cli.Usagef("--speed keeps the recorded times, so it does not go with --request-rate or --concurrency")
	case given("arrival") && !o.paced():
		return cli.Usagef("--arrival needs --request-rate, and one with a limit")
	case !slices.Contains([]job.Arrival{job.Poisson, job.Constant, job.Bursty}, job.Arrival(o.arrival)):
		return cli.Usagef("--arrival must be poisson, constant or bursty")
	case given("seed") && !o.draws():
		return cli.Usagef("--seed would have no effect: neither the lengths of the requests nor their times are random")
	}
	return nil
}

// paced reports whether the requests arrive at a set rate. Other clients write no limit as inf.
func (o *replayOptions) paced() bool { return o.rate > 0 && !math.IsInf(o.rate, 1) }

// draws reports whether the lengths or the times of the measured requests are drawn at random.
func (o *replayOptions) draws() bool {
	return o.flags.Changed("isl") && o.rangeRatio < 1 || o.paced() && job.Arrival(o.arrival) != job.Constant
}

func (o *replayOptions) run(ctx context.Context) (measure.Result, error) {
	cfg := o.config()
	switch {
	case o.workload != "":
		cfg.Point.Scenario = job.OwnTraffic
		return load.RunWorkload(ctx, cfg, o.workload)
	case o.traces != "":
		return load.RunCorpus(ctx, cfg, o.traces)
	}
	cfg.Point.Scenario = job.FixedSeqLen
	return load.RunFixed(ctx, cfg)
}

func (o *replayOptions) config() load.Config {
	cfg := o.Config
	cfg.Fixed.RangeRatio = &o.rangeRatio
	switch {
	case !o.paced():
	case o.flags.Changed("concurrency"):
		cfg.Fixed.Rate, cfg.Point.Arrival = o.rate, job.Arrival(o.arrival)
	default:
		cfg.Point.Rate, cfg.Point.Arrival = o.rate, job.Arrival(o.arrival)
	}
	if cfg.Point.Level().Kind != job.AtOnce {
		cfg.Point.Conc = 0
	}
	if o.flags.Changed("warmup-requests-per-lane") {
		cfg.Fixed.Warmup = new(o.Warmup * load.WarmupLanes(cfg.Point))
	}
	return cfg
}
