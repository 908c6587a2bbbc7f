package job

import (
	"slices"
	"time"
)

// An Estimate is how long a job is expected to take.
type Estimate struct {
	StartSeconds float64 `json:"start_seconds" doc:"From getting its nodes until its server is ready"`
	RunSeconds   float64 `json:"run_seconds" doc:"Its load and its eval"`
	PastRuns     int     `json:"past_runs" doc:"How many past attempts of its config this is from; with 0 it is a rule of thumb"`
}

// Expected returns the job's estimate, or a rule of thumb if its config had never run.
func (j *Job) Expected() Estimate {
	if j.Estimate != nil {
		return *j.Estimate
	}
	if j.Point.Endpoint != "" { // it is running already
		return Estimate{RunSeconds: j.Point.RunTime().Seconds()}
	}
	return Estimate{StartSeconds: TypicalStart.Seconds(), RunSeconds: j.Point.RunTime().Seconds()}
}

// runMargin is added to a median of past runs when a job must fit into the time that Slurm has lent.
const runMargin = 1.1

// runLimit is how much time a job should be allowed once its server is ready.
func (e Estimate) runLimit() time.Duration {
	if e.PastRuns == 0 {
		return secondsOf(e.RunSeconds)
	}
	return secondsOf(runMargin * e.RunSeconds)
}

func secondsOf(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// Spent is an attempt's seconds in each kind of stage.
type Spent struct {
	// Start has all the stages before the load. It is 0 if the server was already there.
	Start, Load, Eval float64
}

// IdleStages come after a job's work is done, and are no part of what it has spent.
var IdleStages = []Stage{StageKeep, StageCleanup}

// Add counts some seconds of a stage.
func (s *Spent) Add(stage Stage, seconds float64) {
	switch {
	case stage == StageWorkload:
		s.Load += seconds
	case stage == StageEval:
		s.Eval += seconds
	case !slices.Contains(IdleStages, stage):
		s.Start += seconds
	}
}

// Spent sums the stages that have ended.
func (a Attempt) Spent() Spent {
	var spent Spent
	for i, s := range a.Stages {
		seconds := s.Seconds
		if seconds == 0 && i == len(a.Stages)-1 && a.EndedAt != nil { // no stage follows a load on a shared server
			seconds = max(a.EndedAt.Sub(s.At).Seconds(), 0)
		}
		spent.Add(s.Stage, seconds)
	}
	return spent
}
