package api

import (
	"context"
	"net/http"
	"net/url"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
)

// A ScheduleRequest asks for a submission to be made again and again.
type ScheduleRequest struct {
	Cron    string          `json:"cron" maxLength:"200" doc:"Five cron fields, such as 0 2 * * *, or a word such as @daily"`
	Zone    string          `json:"zone,omitempty" maxLength:"100" doc:"The IANA time zone that the fields are read in; UTC unless set"`
	Request request.Request `json:"request" doc:"What to submit each time, without an idempotency key"`
}

// A ScheduleReceipt is a schedule that has been set, and what checking its submission found.
type ScheduleReceipt struct {
	job.Schedule
	request.Report
	Points    int     `json:"points" doc:"How many jobs each run queues"`
	NodeHours float64 `json:"estimated_node_hours" doc:"A rough cost of each run"`
}

func schedulePath(name string) string { return "/schedules/" + url.PathEscape(name) }

// Schedules lists the schedules.
func (c *Client) Schedules(ctx context.Context) ([]job.Schedule, error) {
	return listAll[job.Schedule](ctx, c, "/schedules", nil)
}

// SetSchedule makes a schedule, or replaces the one of that name.
func (c *Client) SetSchedule(ctx context.Context, name string, req ScheduleRequest) (*ScheduleReceipt, error) {
	return send[ScheduleReceipt](ctx, c, http.MethodPut, schedulePath(name), req)
}

// PauseSchedule keeps a schedule from running until it is resumed.
func (c *Client) PauseSchedule(ctx context.Context, name string) (*job.Schedule, error) {
	return send[job.Schedule](ctx, c, http.MethodPost, schedulePath(name)+"/pause", noBody)
}

// ResumeSchedule lets a paused schedule run again, from its next time on.
func (c *Client) ResumeSchedule(ctx context.Context, name string) (*job.Schedule, error) {
	return send[job.Schedule](ctx, c, http.MethodPost, schedulePath(name)+"/resume", noBody)
}

// RemoveSchedule removes a schedule. Its sweeps stay.
func (c *Client) RemoveSchedule(ctx context.Context, name string) (*job.Schedule, error) {
	return send[job.Schedule](ctx, c, http.MethodDelete, schedulePath(name), noBody)
}
