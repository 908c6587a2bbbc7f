package job

// A WorkDone sets what a load asked of the server beside what the server did.
type WorkDone struct {
	Completed  int `json:"requests_completed" doc:"How many requests were completed"`
	Failed     int `json:"requests_failed" doc:"How many requests failed"`
	Unanswered int `json:"requests_unanswered" doc:"The server went on working, and never finished these"`
	CutOff     int `json:"requests_cut_off" doc:"These were still being served when the time was up"`

	Input  Lengths `json:"input_tokens" doc:"The mean length of a prompt"`
	Output Lengths `json:"output_tokens" doc:"The mean length of a reply"`

	Differs bool `json:"differs,omitempty" doc:"The work done is not the work asked for; the warnings say how"`
}

// Lengths are the mean tokens of a completed request. What the driver does not tell is absent.
type Lengths struct {
	Asked  float64 `json:"asked,omitempty" doc:"The mean tokens that were asked for"`
	Actual float64 `json:"actual,omitempty" doc:"By the server's count"`
}
