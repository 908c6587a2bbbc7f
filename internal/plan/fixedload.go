package plan

// A FixedLoad shapes a run at fixed sequence lengths. Its zero value is InferenceX's single-node load.
type FixedLoad struct {
	Requests int  `json:"requests,omitempty" doc:"How many are measured; by default 10 for each lane"`
	Warmup   *int `json:"warmup_requests,omitempty" doc:"How many go before those; by default 2 for each lane"`
	// RangeRatio is the shortest length, as a share of the stated one. Lengths are uniform in between.
	RangeRatio *float64 `json:"range_ratio,omitempty" doc:"The shortest length as a share of the stated one; by default 0.8"`
	// Rate and WarmupRate are the means of Poisson arrivals. The concurrency still limits those in flight.
	Rate       float64 `json:"request_rate,omitempty" doc:"Requests a second; by default as fast as lanes come free"`
	WarmupRate float64 `json:"warmup_request_rate,omitempty" doc:"Requests a second in the warm-up; unlimited by default"`
	// Seed decides the lengths and the arrival times. The text of the prompts is new to
	// the server on every run, whatever the seed, so that no run hits another's cache.
	Seed uint64 `json:"seed,omitempty" doc:"Decides the lengths and arrival times"`
}
