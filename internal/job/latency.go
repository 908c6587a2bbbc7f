package job

// Latency describes how long the measured requests of a result took. A figure that was not measured is 0.
type Latency struct {
	TTFT              Statistics `json:"ttft,omitzero" doc:"Seconds from sending to the first chunk with content"`
	E2EL              Statistics `json:"e2el,omitzero" doc:"Seconds from sending to the last chunk with content"`
	TPOT              Statistics `json:"tpot,omitzero" doc:"Seconds between a request's output tokens, on average"`
	ITL               Statistics `json:"itl,omitzero" doc:"At fixed lengths, seconds between two chunks; for traces, the same as tpot"`
	Interactivity     Statistics `json:"intvty,omitzero" doc:"Output tokens per second per user: 1 over each statistic of tpot"`
	E2EInteractivity  Statistics `json:"e2e_norm_intvty,omitzero" doc:"Output tokens per second per user, with the wait for the first token counted"`
	FullITL           Statistics `json:"full_response_itl,omitzero" doc:"As tpot, but up to the end of the response and not its last content"`
	FullInteractivity Statistics `json:"full_response_intvty,omitzero" doc:"1 over each statistic of full_response_itl"`
}

// Statistics describes one quantity over many requests.
type Statistics struct {
	Mean float64 `json:"mean,omitempty" doc:"The mean"`
	P50  float64 `json:"p50,omitempty" doc:"The median"`
	P75  float64 `json:"p75,omitempty" doc:"The 75th percentile"`
	P90  float64 `json:"p90,omitempty" doc:"The 90th percentile"`
	P95  float64 `json:"p95,omitempty" doc:"The 95th percentile"`
	P99  float64 `json:"p99,omitempty" doc:"The 99th percentile"`
	P999 float64 `json:"p99.9,omitempty" doc:"The 99.9th percentile"`
}

// Figure returns one statistic of one quantity, both named as in JSON. It is 0 if there is no such figure.
func (l *Latency) Figure(statistic, quantity string) float64 {
	s := map[string]Statistics{
		"ttft": l.TTFT, "e2el": l.E2EL, "tpot": l.TPOT, "itl": l.ITL, "intvty": l.Interactivity,
		"e2e_norm_intvty": l.E2EInteractivity, "full_response_itl": l.FullITL, "full_response_intvty": l.FullInteractivity,
	}[quantity]
	return map[string]float64{
		"mean": s.Mean, "p50": s.P50, "p75": s.P75, "p90": s.P90, "p95": s.P95, "p99": s.P99, "p99.9": s.P999,
	}[statistic]
}
