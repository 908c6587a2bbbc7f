package job

// Timing is where some jobs' time has gone.
type Timing struct {
	SecondsLeft float64     `json:"seconds_left,omitempty" doc:"If the rest go as the past attempts of their configs, on as many nodes as now"`
	GPUHours    *GPUHours   `json:"gpu_hours,omitempty" doc:"What became of the GPUs that the jobs held"`
	Stages      []StageTime `json:"stages" doc:"The time that has gone into each stage"`
}

// A StageTime is the time in one stage, by the nodes' own clocks.
type StageTime struct {
	Stage   Stage   `json:"stage" doc:"The stage's name"`
	Seconds float64 `json:"seconds" doc:"The time in it, summed over the attempts"`
	Share   float64 `json:"share" doc:"Its share of the time in all stages, from 0 to 1"`
}

// TimingOf sums the stages that have ended.
func TimingOf(attempts ...Attempt) Timing {
	timing := Timing{Stages: []StageTime{}}
	var total float64
	seconds := map[Stage]float64{}
	for _, a := range attempts {
		for _, s := range a.Stages {
			seconds[s.Stage] += s.Seconds
			total += s.Seconds
		}
	}
	for _, stage := range Stages {
		if seconds[stage] > 0 {
			timing.Stages = append(timing.Stages, StageTime{stage, seconds[stage], seconds[stage] / total})
		}
	}
	return timing
}

// AttemptsOf returns those of all the jobs.
func AttemptsOf(jobs []Job) (attempts []Attempt) {
	for _, j := range jobs {
		attempts = append(attempts, j.Attempts...)
	}
	return attempts
}
