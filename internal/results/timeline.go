package results

import (
	"cmp"
	"fmt"
	"time"
)

// TimelineHeader names the columns of TimelineRow. Tokens and preemptions are
// counted since the server started. An empty cell is something that it does not report.
const TimelineHeader = "time,kv_usage,running,waiting,prompt_tokens,gpu_hit_tokens,external_hit_tokens,preemptions,acceptance_length"

// KVUsage is the share in use of the fullest engine's KV cache, or nil.
func KVUsage(now []Series) *Number {
	return cmp.Or(seriesSet(now).kvUsage(), seriesSet(now).peak("sglang:token_usage"))
}

// TimelineRow describes a server at one moment. The acceptance length is that since the row before.
func TimelineRow(at time.Time, before, now []Series) string {
	set, old := seriesSet(now), seriesSet(before)
	from := func(source string) *Number {
		return set.where(func(s Series) bool { return s.Source == source }).sum("vllm:prompt_tokens_by_source")
	}
	increase := func(name string) *Number { return new(orZero(set.sum(name)) - orZero(old.sum(name))) }
	acceptance := set.peak("sglang:spec_accept_length")
	if perDraft := ratio(increase("vllm:spec_decode_num_accepted_tokens"), increase("vllm:spec_decode_num_drafts")); perDraft != nil {
		acceptance = new(1 + *perDraft)
	}
	row := fmt.Appendf(nil, "%.3f", float64(at.UnixMilli())/1000)
	for _, cell := range []*Number{
		KVUsage(now),
		set.sum("vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing"),
		set.sum("vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred"),
		set.sum("vllm:prompt_tokens", "sglang:prompt_tokens"),
		cmp.Or(from("local_cache_hit"), set.sum("vllm:prefix_cache_hits", "sglang:cached_tokens")),
		cmp.Or(from("external_kv_transfer"), set.sum("vllm:external_prefix_cache_hits")),
		set.sum("vllm:num_preemptions"),
		acceptance,
	} {
		if row = append(row, ','); cell != nil {
			text, _ := cell.MarshalJSON() // it cannot fail
			row = append(row, text...)
		}
	}
	return string(row)
}
