package web

import (
	"fmt"
	"html/template"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"gpusweep/internal/job"
	"gpusweep/internal/results"
)

var formats = template.FuncMap{
	"ago":      humanize.Time,
	"bytes":    size,
	"count":    count,
	"join":     strings.Join,
	"summary":  results.SummaryCells,
	"headings": func() []any { return results.SummaryHeadings },
	"seconds":  func(s float64) string { return span(time.Duration(s * float64(time.Second))) },
	"rate":     rate,
	"change":   results.FormatChange,
	"glyph":    glyph,
	"ended":    func(t job.Tally) int { return t.Total - t.Queued - t.Running },
}

// count writes a number with its noun, as in "1 job" or "1,200 jobs".
func count(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

func size(n int64) string {
	if n == 0 {
		return "unknown"
	}
	return humanize.Bytes(uint64(n))
}

func span(d time.Duration) string {
	switch {
	case d > 0 && d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	}
	return fmt.Sprintf("%.1f h", d.Hours())
}

// A ratio is failures among attempts.
type ratio struct{ Failed, Attempts int }

func ratioOf(passed, failed int) ratio { return ratio{failed, passed + failed} }

func (r *ratio) add(o ratio) { r.Failed, r.Attempts = r.Failed+o.Failed, r.Attempts+o.Attempts }

func (r ratio) share() float64 { return float64(r.Failed) / float64(max(r.Attempts, 1)) }

// Heat grades the ratio from 0, no failure, to 3.
func (r ratio) Heat() int { return min(r.Failed, 1) + int(2.9*r.share()) }

func rate(r ratio) string {
	if r.Attempts == 0 {
		return "–"
	}
	return fmt.Sprintf("%.0f%%", 100*r.share())
}

// glyph gives each state a shape, so that no page depends on colour.
func glyph(state string) string {
	switch state {
	case "succeeded", "healthy":
		return "✓"
	case "failed", "quarantined":
		return "✕"
	case "running", "assigned":
		return "▸"
	case "suspect", "probation", "lost":
		return "?"
	}
	return "–"
}
