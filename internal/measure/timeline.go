package measure

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// TimelineHeader names the columns of TimelineRow. Tokens and preemptions are
// counted since the server started. An empty cell is something that it does not report.
const TimelineHeader = "time,kv_usage,running,waiting," +
	"prompt_tokens,gpu_hit_tokens,external_hit_tokens,preemptions,acceptance_length"

// TimelineRow describes a server at one moment. The acceptance length is that since the row before.
func TimelineRow(at time.Time, before, now Readings) string {
	names := now.engine.Metrics
	bySource := now.bySource()
	gpuHits := cmp.Or(lookUp(bySource, names.Sources.GPU), now.sum(names.Hits))
	if len(bySource) == 0 && names.Sources.CachedOnly {
		gpuHits = now.sum(names.Sources.Tokens) // an older release, which does not label them
	}
	figures := []*Number{
		now.KVUsage(),
		now.sum(names.Running),
		now.sum(names.Waiting),
		now.sum(names.PromptTokens),
		gpuHits,
		cmp.Or(lookUp(bySource, names.Sources.External), now.sum(names.ExternalHits)),
		now.sum(names.Preemptions),
		now.acceptanceSince(before),
	}
	cells := []string{fmt.Sprintf("%.3f", float64(at.UnixMilli())/1000)}
	for _, figure := range figures {
		cell := ""
		if figure != nil {
			cell = figure.String()
		}
		cells = append(cells, cell)
	}
	return strings.Join(cells, ",")
}
