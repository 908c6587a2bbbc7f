package job

import (
	"encoding/json"
	"time"
)

// A Measurement is what a successful attempt reports.
type Measurement struct {
	Summary  Summary         `json:"summary"`
	Warnings []string        `json:"warnings,omitempty" doc:"Reasons to doubt the figures"`
	Metrics  json.RawMessage `json:"metrics" doc:"InferenceX's aggregate form"`
}

// A Summary holds a result's headline figures. Latencies are medians.
type Summary struct {
	ThroughputPerGPU float64  `json:"throughput_per_gpu" doc:"Input and output tokens per second"`
	OutputPerGPU     float64  `json:"output_throughput_per_gpu"`
	Interactivity    float64  `json:"interactivity" doc:"Output tokens per second per user"`
	TTFT             float64  `json:"ttft_seconds"`
	ITL              float64  `json:"itl_seconds"`
	CacheHitRate     *float64 `json:"cache_hit_rate" doc:"Null if the server does not report it"`
	Requests         int      `json:"requests"`
}

// A Result is a stored measurement with where it came from.
type Result struct {
	ID        int64     `json:"id"`
	Job       ID        `json:"job"`
	Sweep     SweepID   `json:"sweep"`
	Attempt   AttemptID `json:"attempt"`
	Node      string    `json:"node"`
	Config    string    `json:"config"`
	Arm       string    `json:"arm"`
	Point     Point     `json:"point" doc:"What was really launched"`
	Accepted  bool      `json:"accepted" doc:"False if the job already had a result, or was cancelled"`
	Simulated bool      `json:"simulated"`
	Shortened bool      `json:"shortened" doc:"The duration or warm-up was not the official one"`
	CreatedAt time.Time `json:"created_at"`
	Measurement
}

// Marks lists what keeps a result from being taken at face value.
func (r *Result) Marks() (marks []string) {
	for i, applies := range []bool{r.Simulated, r.Shortened, len(r.Warnings) > 0, !r.Accepted} {
		if applies {
			marks = append(marks, []string{"simulated", "shortened", "flagged", "unaccepted"}[i])
		}
	}
	return marks
}
