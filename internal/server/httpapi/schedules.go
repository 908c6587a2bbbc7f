package httpapi

import (
	"context"
	"fmt"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/job"
)

func (s *server) scheduleRoutes() {
	route(s, operation(access.Viewer, "GET /schedules", "list-schedules", "List the schedules"), s.listSchedules)
	route(s, operation(access.Viewer, "GET /schedules/{name}", "get-schedule", "Get a schedule"), s.getSchedule)
	route(s, takingSubmission(operation(access.Submitter, "PUT /schedules/{name}", "set-schedule",
		"Make or replace a schedule")),
		s.setSchedule)
	route(s, operation(access.Submitter, "POST /schedules/{name}/pause", "pause-schedule", "Keep a schedule from running"),
		s.onSchedule(s.control.PauseSchedule))
	route(s, operation(access.Submitter, "POST /schedules/{name}/resume", "resume-schedule",
		"Let a paused schedule run again"),
		s.onSchedule(s.control.ResumeSchedule))
	route(s, operation(access.Submitter, "DELETE /schedules/{name}", "remove-schedule",
		"Remove a schedule, and keep its sweeps"),
		s.onSchedule(s.control.RemoveSchedule))
}

func (s *server) listSchedules(ctx context.Context, _ *noInput) (api.List[job.Schedule], error) {
	schedules, err := s.store.Schedules(ctx)
	return unpaged(schedules), err
}

func (s *server) getSchedule(ctx context.Context, in *named) (*job.Schedule, error) {
	return s.store.Schedule(ctx, in.Name)
}

func (s *server) setSchedule(ctx context.Context, in *namedWith[api.ScheduleRequest]) (*api.ScheduleReceipt, error) {
	receipt, err := s.control.SetSchedule(ctx, in.Name, in.Body)
	if err != nil {
		return nil, err
	}
	audit(ctx, "%s in %s, by %s", receipt.Cron, receipt.Zone, receipt.Owner)
	return receipt, nil
}

// A scheduleAction changes a schedule.
type scheduleAction func(context.Context, *job.Schedule) (*job.Schedule, error)

// onSchedule returns the handler that applies an action to a schedule, for its owner or an operator.
func (s *server) onSchedule(act scheduleAction) func(context.Context, *named) (*job.Schedule, error) {
	return func(ctx context.Context, in *named) (*job.Schedule, error) {
		schedule, err := s.getSchedule(ctx, in)
		if err != nil {
			return nil, err
		}
		if !access.May(ctx, access.Operator) && schedule.Owner != access.Name(ctx, "") {
			return nil, access.Denied(fmt.Sprintf("the schedule %s is %s's; only they or an operator can change it", in.Name,
				schedule.Owner))
		}
		return act(ctx, schedule)
	}
}
