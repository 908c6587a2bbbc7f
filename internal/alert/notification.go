// Package alert holds the notifications that the orchestrator sends, and the webhooks that receive them.
package alert

import (
	"time"

	"gpusweep/internal/conclusion"
	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
)

// A NotificationType says what a notification reports.
type NotificationType string

// The types of notification.
const (
	SweepSucceeded  NotificationType = "sweep.succeeded"
	SweepFailed     NotificationType = "sweep.failed"
	SweepCancelled  NotificationType = "sweep.cancelled"
	SweepRegressed  NotificationType = "sweep.regressed"
	NodeQuarantined NotificationType = "node.quarantined"
	NodeOffline     NotificationType = "node.offline"
	NodeOnline      NotificationType = "node.online"
	PoolPaused      NotificationType = "pool.paused"
	PoolIncident    NotificationType = "pool.incident"
	PoolResumed     NotificationType = "pool.resumed"
	ScheduleSkipped NotificationType = "schedule.skipped"
	ScheduleFailed  NotificationType = "schedule.failed"
	// WebhookTest is sent only when an operator asks for it.
	WebhookTest NotificationType = "webhook.test"
)

// NotificationTypes lists the types that a webhook can subscribe to.
var NotificationTypes = []NotificationType{
	SweepSucceeded, SweepFailed, SweepCancelled, SweepRegressed, NodeQuarantined, NodeOffline, NodeOnline,
	PoolPaused, PoolIncident, PoolResumed, ScheduleSkipped, ScheduleFailed,
}

// A Notification is the body that a webhook of the format json receives.
type Notification struct {
	Type      NotificationType `json:"type" doc:"What happened, such as sweep.failed"`
	Timestamp time.Time        `json:"timestamp" doc:"When it happened"`
	Text      string           `json:"text" doc:"What happened, in words"`
	URL       string           `json:"url,omitempty" doc:"The page about it, if the orchestrator has a --public-url"`
	Data      NotificationData `json:"data" doc:"What the notification is about"`
}

// NotificationData has the fields that suit a notification's type.
type NotificationData struct {
	Sweep       *job.Sweep               `json:"sweep,omitempty" doc:"The sweep as it ended"`
	Regressions []conclusion.PointChange `json:"regressions,omitempty" doc:"The first 100 points that fell by more than the threshold"`
	Undecided   []conclusion.PointChange `json:"undecided,omitempty" doc:"The first 100 points of which the runs cannot tell whether they did"`
	Event       *fleet.Event             `json:"event,omitempty" doc:"The event of the node or pool"`
	Schedule    string                   `json:"schedule,omitempty" doc:"The name of the schedule"`
}
