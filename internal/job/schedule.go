package job

import "time"

// A Schedule submits a sweep at set times.
type Schedule struct {
	Name        string     `json:"name" doc:"The name that its owner gave it"`
	Cron        string     `json:"cron" doc:"When it runs, as five cron fields or a word such as @daily"`
	Zone        string     `json:"zone" doc:"The time zone that the fields are read in"`
	Description string     `json:"description" doc:"The description of its sweeps"`
	Owner       string     `json:"owner" doc:"The submitter of its sweeps"`
	NextAt      *time.Time `json:"next_at,omitempty" doc:"When it runs next; absent while it is paused"`
	LastSweep   SweepID    `json:"last_sweep,omitempty" doc:"The latest sweep that it submitted"`
	LastAt      *time.Time `json:"last_at,omitempty" doc:"When it was last due"`
	LastOutcome string     `json:"last_outcome,omitempty" doc:"What it did when it was last due"`
	CreatedAt   time.Time  `json:"created_at" doc:"When it was first set"`
}
