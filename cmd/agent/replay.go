package main

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/replay"
	"gpusweep/internal/replay/trace"
	"gpusweep/internal/results"
)

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "replay",
		Short:   "Replay traces against any OpenAI-compatible server",
		Example: "  agent replay --url http://127.0.0.1:8000 --model my-model --traces traces/ --concurrency 8 --duration 15m --out run1",
		Args:    cobra.NoArgs,
	}
	cfg := replay.Config{Point: job.Point{PP: 1, DCP: 1, PCP: 1, EP: 1}, Duration: time.Hour, StallTimeout: 10 * time.Minute}
	f := cmd.Flags()
	f.StringVar(&cfg.URL, "url", "", "the server")
	f.StringVar(&cfg.Point.Model, "model", "", "the served model's name")
	traces := f.String("traces", "", "a trace file or a directory of them")
	f.IntVar(&cfg.Point.Conc, "concurrency", 1, "conversations at once")
	f.Var((*cli.Duration)(&cfg.Duration), "duration", "how long to measure, as seconds or as 15m")
	f.IntVar(&cfg.Warmup, "warmup-requests-per-lane", 10, "unmeasured requests before that")
	maxContext := f.Int("max-context-length", 0, "leave out traces that need more tokens")
	f.IntVar(&cfg.Point.TP, "gpus", 1, "GPUs to divide throughput by")
	f.Var((*cli.Duration)(&cfg.StallTimeout), "stall-timeout", "fail after this long with no sign of life")
	f.StringVar(&cfg.Dir, "out", "", "directory for result.json, requests.jsonl and server.csv")
	cli.Require(cmd, "url", "model", "traces", "out")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if cfg.Point.Conc < 1 || cfg.Point.TP < 1 || cfg.Warmup < 0 || *maxContext < 0 {
			return cli.Usagef("--concurrency and --gpus must be at least 1, and the warm-up and context may not be negative")
		}
		cfg.Corpus = trace.Open(cmd.Context(), *traces, *maxContext)
		cfg.Dataset = results.Dataset{SourceType: "local", Path: *traces}
		a, err := replay.Run(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		for _, warning := range a.Warnings {
			cmd.PrintErrln("warning:", warning)
		}
		cmd.PrintErrln("wrote", filepath.Join(cfg.Dir, journal.ResultFile))
		table := cli.NewTable(cmd.OutOrStdout(), results.SummaryHeadings...)
		table.Row(results.SummaryCells(a.Summary())...)
		return table.Flush()
	}
	return cmd
}

func tracesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "traces FILE...", Short: "Check traces and describe them",
		Example: "  agent traces traces/*.json --json", Args: cobra.MinimumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var facts []trace.Facts
		for _, path := range args {
			traces, err := trace.Load(cmd.Context(), path)
			if err != nil {
				return err
			}
			for _, t := range traces {
				facts = append(facts, t.Facts)
			}
		}
		if *asJSON {
			return cli.JSON(cmd.OutOrStdout(), facts)
		}
		table := cli.NewTable(cmd.OutOrStdout(), "TRACE", "REQUESTS", "STREAMS", "INPUT", "OUTPUT", "PEAK CONTEXT", "SECONDS", "PREFIX HITS")
		for _, f := range facts {
			table.Row(f.ID, f.Requests, f.StreamCount, f.InputTokens, f.OutputTokens, f.PeakContext, f.SpanSeconds, fmt.Sprintf("%.1f%%", 100*f.PrefixHitRatio))
		}
		return table.Flush()
	}
	return cmd
}
