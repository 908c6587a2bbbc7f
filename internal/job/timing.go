package job

import (
	"maps"
	"slices"
)

// Timing is where some jobs' time has gone.
type Timing struct {
	SecondsLeft float64     `json:"seconds_left,omitempty" doc:"If the rest go as the past attempts of their configs, on as many nodes as now"`
	GPUHours    *GPUHours   `json:"gpu_hours,omitempty" doc:"What became of the GPUs that the jobs held"`
	Stages      []StageTime `json:"stages" doc:"The time that has gone into each stage"`
}

// GPUHours says what became of the GPUs that a sweep's jobs held.
type GPUHours struct {
	Measuring float64 `json:"measuring" doc:"Under a load or an eval, with its warm-up"`
	Loading   float64 `json:"loading" doc:"Pulling, downloading, installing and starting servers"`
	Lost      float64 `json:"lost" doc:"All of each attempt that failed, was lost or was stopped"`
	Idle      float64 `json:"idle" doc:"Between stages, and from the end of one of the sweep's jobs to the start of its next on the same node"`
}

// Total is the sum of the parts.
func (h GPUHours) Total() float64 { return h.Measuring + h.Loading + h.Lost + h.Idle }

// A StageTime is the time in one stage, by the nodes' own clocks.
type StageTime struct {
	Stage   Stage   `json:"stage" doc:"The stage's name"`
	Seconds float64 `json:"seconds" doc:"The time in it, summed over the attempts"`
	Share   float64 `json:"share" doc:"Its share of the time in all stages, from 0 to 1"`
}

// TimingOf sums the stages of an attempt that have ended.
func TimingOf(a Attempt) Timing {
	seconds := map[Stage]float64{}
	for _, s := range a.Stages {
		seconds[s.Stage] += s.Seconds
	}
	return Timing{Stages: StageTimes(seconds)}
}

// StageTimes lists the stages that have taken time, in their order.
func StageTimes(seconds map[Stage]float64) []StageTime {
	var total float64
	for _, stage := range slices.Sorted(maps.Keys(seconds)) {
		total += seconds[stage]
	}
	times := []StageTime{}
	for _, stage := range Stages {
		if seconds[stage] > 0 {
			times = append(times, StageTime{stage, seconds[stage], seconds[stage] / total})
		}
	}
	return times
}

// AttemptsOf returns those of all the jobs.
func AttemptsOf(jobs []Job) (attempts []Attempt) {
	for _, j := range jobs {
		attempts = append(attempts, j.Attempts...)
	}
	return attempts
}
