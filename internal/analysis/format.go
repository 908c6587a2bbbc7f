package analysis

import (
	"fmt"

	"gpusweep/internal/job"
)

// SummaryHeadings head the columns of SummaryCells.
var SummaryHeadings = []any{"TOK/S/GPU", "TOK/S/USER", "TTFT", "ITL", "CACHE HITS", "REQUESTS", "EVAL"}

// SummaryCells formats a result's headline figures.
func SummaryCells(s job.Summary) []any {
	var hits, eval string
	if s.Eval != nil {
		eval = fmt.Sprintf("%s %.3f", s.Eval.Name, s.Eval.Score)
	}
	if s.Requests == 0 {
		return []any{"", "", "", "", "", "", eval}
	}
	if s.CacheHitRate != nil {
		hits = fmt.Sprintf("%.1f%%", *s.CacheHitRate*100)
	}
	return []any{
		fmt.Sprintf("%.0f", s.ThroughputPerGPU),
		fmt.Sprintf("%.1f", s.Interactivity),
		fmt.Sprintf("%.0f ms", 1000*s.TTFT),
		fmt.Sprintf("%.1f ms", 1000*s.ITL),
		hits,
		s.Requests,
		eval,
	}
}

// FormatChange formats a change in percent, which may be absent.
func FormatChange(percent *float64) string {
	if percent == nil {
		return ""
	}
	return fmt.Sprintf("%+.1f%%", *percent)
}
