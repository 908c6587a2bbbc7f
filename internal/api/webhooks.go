package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"gpusweep/internal/analysis"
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
	Sweep       *job.Sweep             `json:"sweep,omitempty" doc:"The sweep as it ended"`
	Regressions []analysis.PointChange `json:"regressions,omitempty" doc:"The first 100 points that fell by more than the threshold"`
	Event       *Event                 `json:"event,omitempty" doc:"The event of the node or pool"`
	Schedule    string                 `json:"schedule,omitempty" doc:"The name of the schedule"`
}

// A WebhookFormat is the form of the body that a webhook receives.
type WebhookFormat string

// The formats of a webhook.
const (
	FormatJSON  WebhookFormat = "json"
	FormatSlack WebhookFormat = "slack"
)

// DefaultThreshold is the fall, in percent, beyond which a webhook is told of a regression.
const DefaultThreshold = 5

// A WebhookRequest asks for a webhook to be added.
type WebhookRequest struct {
	Name      string             `json:"name" doc:"Up to 63 letters, digits, dots, dashes and underscores"`
	URL       string             `json:"url" doc:"Where to post. It is never shown again"`
	Format    WebhookFormat      `json:"format,omitempty" enum:"json,slack" doc:"The form of the body; json unless set"`
	Events    []NotificationType `json:"events,omitempty" maxItems:"100" doc:"The types of notification to send; all unless set"`
	Threshold *float64           `json:"threshold,omitempty" minimum:"0" maximum:"100" doc:"The fall, in percent, beyond which a point has regressed; 5 unless set"`
}

// A Webhook is a destination of notifications, without its secrets.
type Webhook struct {
	Name      string             `json:"name" doc:"The name that the operator gave it"`
	Origin    string             `json:"origin" doc:"The scheme and host of its URL"`
	Format    WebhookFormat      `json:"format" enum:"json,slack" doc:"The form of the body"`
	Events    []NotificationType `json:"events" doc:"The types of notification that it is sent; empty for all"`
	Threshold float64            `json:"threshold" doc:"The fall, in percent, beyond which a point has regressed"`
	Pending   int                `json:"pending" doc:"How many notifications are still to be delivered"`
	LastError string             `json:"last_error,omitempty" doc:"Why the latest notification that was tried has not arrived"`
	CreatedBy string             `json:"created_by" doc:"The name of the token that added it"`
	CreatedAt time.Time          `json:"created_at" doc:"When it was added"`
}

// An AddedWebhook is a new webhook with its signing secret.
type AddedWebhook struct {
	Webhook
	Secret string `json:"secret" doc:"The key of its signatures. It is never shown again"`
}

// A DeliveryState says whether a notification has arrived.
type DeliveryState string

// The states of a delivery.
const (
	DeliveryPending   DeliveryState = "pending"   // it will be tried, or tried again
	DeliveryDelivered DeliveryState = "delivered" // the receiver answered with a status of 2xx
	DeliveryAbandoned DeliveryState = "abandoned" // it failed for days, and is tried no more
)

// A Delivery is one notification on its way to one webhook.
type Delivery struct {
	ID           int64         `json:"id" doc:"Its place in the list"`
	MessageID    string        `json:"message_id" doc:"The webhook-id header, which is the same in every try"`
	Notification Notification  `json:"notification" doc:"What is being sent"`
	State        DeliveryState `json:"state" enum:"pending,delivered,abandoned" doc:"Whether it has arrived"`
	Tries        int           `json:"tries" doc:"How often it has been sent"`
	Error        string        `json:"error,omitempty" doc:"Why the latest try failed"`
	CreatedAt    time.Time     `json:"created_at" doc:"When it was queued"`
}

func webhookPath(name string) string { return "/webhooks/" + url.PathEscape(name) }

// Webhooks lists the webhooks.
func (c *Client) Webhooks(ctx context.Context) ([]Webhook, error) {
	return listAll[Webhook](ctx, c, "/webhooks", nil)
}

// AddWebhook adds a webhook.
func (c *Client) AddWebhook(ctx context.Context, req WebhookRequest) (*AddedWebhook, error) {
	return send[AddedWebhook](ctx, c, http.MethodPost, "/webhooks", req)
}

// RemoveWebhook removes a webhook with its deliveries.
func (c *Client) RemoveWebhook(ctx context.Context, name string) (*Webhook, error) {
	return send[Webhook](ctx, c, http.MethodDelete, webhookPath(name), noBody)
}

// TestWebhook sends a webhook one notification at once, and fails if it does not arrive.
func (c *Client) TestWebhook(ctx context.Context, name string) (*Webhook, error) {
	return send[Webhook](ctx, c, http.MethodPost, webhookPath(name)+"/test", noBody)
}

// Deliveries lists a webhook's deliveries, the latest first.
func (c *Client) Deliveries(ctx context.Context, name string) ([]Delivery, error) {
	return listAll[Delivery](ctx, c, webhookPath(name)+"/deliveries", nil)
}
