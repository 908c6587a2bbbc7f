package api

import (
	"gpusweep/internal/access"
	"gpusweep/internal/alert"
	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
)

// These types are defined in the packages of shared values.
type (
	Event            = fleet.Event
	EventFilter      = fleet.EventFilter
	Period           = fleet.Period
	Pool             = fleet.Pool
	CrashFilter      = fleet.CrashFilter
	CrashCount       = fleet.CrashCount
	CrashGroup       = fleet.CrashGroup
	Diagnosis        = fleet.Diagnosis
	Cell             = fleet.Cell
	SetAside         = fleet.SetAside
	AuditEntry       = access.AuditEntry
	StoredFile       = job.StoredFile
	Schedule         = job.Schedule
	PointFilter      = job.PointFilter
	NotificationType = alert.NotificationType
	Notification     = alert.Notification
	NotificationData = alert.NotificationData
	WebhookFormat    = alert.WebhookFormat
	Webhook          = alert.Webhook
	DeliveryState    = alert.DeliveryState
	Delivery         = alert.Delivery
)

// These constants are defined in package alert.
const (
	SweepSucceeded    = alert.SweepSucceeded
	SweepFailed       = alert.SweepFailed
	SweepCancelled    = alert.SweepCancelled
	SweepRegressed    = alert.SweepRegressed
	NodeQuarantined   = alert.NodeQuarantined
	NodeOffline       = alert.NodeOffline
	NodeOnline        = alert.NodeOnline
	PoolPaused        = alert.PoolPaused
	PoolIncident      = alert.PoolIncident
	PoolResumed       = alert.PoolResumed
	ScheduleSkipped   = alert.ScheduleSkipped
	ScheduleFailed    = alert.ScheduleFailed
	WebhookTest       = alert.WebhookTest
	FormatJSON        = alert.FormatJSON
	FormatSlack       = alert.FormatSlack
	DeliveryPending   = alert.DeliveryPending
	DeliveryDelivered = alert.DeliveryDelivered
	DeliveryAbandoned = alert.DeliveryAbandoned
)

// NotificationTypes is alert.NotificationTypes.
var NotificationTypes = alert.NotificationTypes
