package migrations

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
)

// convertResults brings stored results to what a new one would be.
func convertResults(ctx context.Context, tx *sql.Tx) error {
	if err := storeLatency(ctx, tx); err != nil {
		return fmt.Errorf("storing latencies: %w", err)
	}
	if err := relabelResults(ctx, tx); err != nil {
		return fmt.Errorf("labelling results with what ran: %w", err)
	}
	return nil
}

// storeLatency gives each result its latency statistics in one form, read from either of InferenceX's two.
// They have a column of their own, because summaries are read in bulk and only a search needs these.
func storeLatency(ctx context.Context, tx *sql.Tx) error {
	if _, err := tx.ExecContext(ctx, `ALTER TABLE results ADD latency jsonb NOT NULL DEFAULT '{}'`); err != nil {
		return err
	}
	return rewrite[json.RawMessage, latency17]{
		query:   `SELECT id, metrics FROM results`,
		convert: latencyOf17,
		update:  `UPDATE results SET latency = value::jsonb FROM batch WHERE id = key`,
	}.Run(ctx, tx)
}

// latency17 holds figures by their quantity, and then by their statistic.
type latency17 map[string]map[string]float64

var (
	quantities17 = []string{
		"ttft", "e2el", "tpot", "itl", "intvty", "e2e_norm_intvty", "full_response_itl", "full_response_intvty",
	}
	statistics17 = []string{"mean", "p50", "p75", "p90", "p95", "p99", "p99.9"}
)

// latencyOf17 leaves out what is absent or not a number, since a script may have written the metrics.
func latencyOf17(metrics json.RawMessage) (latency17, error) {
	var flat map[string]json.RawMessage
	_ = json.Unmarshal(metrics, &flat)
	var agentic struct {
		Latency latency17 `json:"latency"`
	}
	_ = json.Unmarshal(flat["request_metrics"], &agentic)

	latency := latency17{}
	for _, quantity := range quantities17 {
		figures := map[string]float64{}
		for _, statistic := range statistics17 {
			figure := agentic.Latency[quantity][statistic]
			if text, ok := flat[strings.Replace(statistic, "p50", "median", 1)+"_"+quantity]; ok && figure == 0 {
				_ = json.Unmarshal(text, &figure)
			}
			if figure != 0 {
				figures[statistic] = figure
			}
		}
		if len(figures) > 0 {
			latency[quantity] = figures
		}
	}
	return latency, nil
}
