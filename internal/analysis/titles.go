package analysis

import (
	"cmp"
	"fmt"

	"gpusweep/internal/job"
)

// TrafficTitle names the traffic of a point, as in "chats.jsonl, poisson arrivals".
func TrafficTitle(p job.Point) string {
	if p.Scenario == job.FixedSeqLen {
		return withArrivals(fmt.Sprintf("%d tokens in, %d out", p.ISL, p.OSL), p)
	}
	return withArrivals(cmp.Or(p.Workload, "agentic")+replyLimit(p), p)
}

// CurveTitle names the curve of a point, as in "qwen3 on cluster:h200, 1024/256".
func CurveTitle(p job.Point) string {
	requests := cmp.Or(p.Workload, string(p.Scenario)) + replyLimit(p)
	if p.Scenario == job.FixedSeqLen {
		requests = fmt.Sprintf("%d/%d", p.ISL, p.OSL)
	}
	return fmt.Sprintf("%s on %s, %s", ModelOf(p), p.Runner, withArrivals(requests, p))
}

// replyLimit continues a workload's name with the limit for the replies that it gives no length, if there is one.
func replyLimit(p job.Point) string {
	if p.OSL == 0 {
		return ""
	}
	return fmt.Sprintf(" osl %d", p.OSL)
}

func withArrivals(requests string, p job.Point) string {
	if IsOpenLoop(p) {
		requests += ", " + arrivalsOf(p) + " arrivals"
	}
	if isWhole(p) {
		requests += ", whole endpoints"
	}
	return requests
}

// arrivalsOf names the rule of an open loop in one word. It is empty for a closed loop.
func arrivalsOf(p job.Point) string {
	if p.Level().Kind == job.Recorded {
		return "recorded"
	}
	return string(TrafficOf(p).arrival)
}
