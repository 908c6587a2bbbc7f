package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/submission"
)

// A ScheduleRequest asks for a submission to be made again and again.
type ScheduleRequest struct {
	Cron    string             `json:"cron" maxLength:"200" doc:"Five cron fields, such as 0 2 * * *, or a word such as @daily"`
	Zone    string             `json:"zone,omitempty" maxLength:"100" doc:"The IANA time zone that the fields are read in; UTC unless set"`
	Request submission.Request `json:"request" doc:"What to submit each time, without an idempotency key"`
}

// A Schedule submits a sweep at set times.
type Schedule struct {
	Name        string      `json:"name" doc:"The name that its owner gave it"`
	Cron        string      `json:"cron" doc:"When it runs, as five cron fields or a word such as @daily"`
	Zone        string      `json:"zone" doc:"The time zone that the fields are read in"`
	Description string      `json:"description" doc:"The description of its sweeps"`
	Owner       string      `json:"owner" doc:"The submitter of its sweeps"`
	NextAt      *time.Time  `json:"next_at,omitempty" doc:"When it runs next; absent while it is paused"`
	LastSweep   job.SweepID `json:"last_sweep,omitempty" doc:"The latest sweep that it submitted"`
	LastAt      *time.Time  `json:"last_at,omitempty" doc:"When it was last due"`
	LastOutcome string      `json:"last_outcome,omitempty" doc:"What it did when it was last due"`
	CreatedAt   time.Time   `json:"created_at" doc:"When it was first set"`
}

// A ScheduleReceipt is a schedule that has been set, and what checking its submission found.
type ScheduleReceipt struct {
	Schedule
	submission.Report
	Points    int     `json:"points" doc:"How many jobs each run queues"`
	NodeHours float64 `json:"estimated_node_hours" doc:"A rough cost of each run"`
}

func schedulePath(name string) string { return "/schedules/" + url.PathEscape(name) }

// Schedules lists the schedules.
func (c *Client) Schedules(ctx context.Context) ([]Schedule, error) {
	return listAll[Schedule](ctx, c, "/schedules", nil)
}

// SetSchedule makes a schedule, or replaces the one of that name.
func (c *Client) SetSchedule(ctx context.Context, name string, req ScheduleRequest) (*ScheduleReceipt, error) {
	return send[ScheduleReceipt](ctx, c, http.MethodPut, schedulePath(name), req)
}

// PauseSchedule keeps a schedule from running until it is resumed.
func (c *Client) PauseSchedule(ctx context.Context, name string) (*Schedule, error) {
	return send[Schedule](ctx, c, http.MethodPost, schedulePath(name)+"/pause", noBody)
}

// ResumeSchedule lets a paused schedule run again, from its next time on.
func (c *Client) ResumeSchedule(ctx context.Context, name string) (*Schedule, error) {
	return send[Schedule](ctx, c, http.MethodPost, schedulePath(name)+"/resume", noBody)
}

// RemoveSchedule removes a schedule. Its sweeps stay.
func (c *Client) RemoveSchedule(ctx context.Context, name string) (*Schedule, error) {
	return send[Schedule](ctx, c, http.MethodDelete, schedulePath(name), noBody)
}
