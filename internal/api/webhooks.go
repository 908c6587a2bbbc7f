package api

import (
	"context"
	"net/http"
	"net/url"

	"gpusweep/internal/alert"
)

// DefaultThreshold is the fall, in percent, beyond which a webhook is told of a regression.
const DefaultThreshold = 5

// A WebhookRequest asks for a webhook to be added.
type WebhookRequest struct {
	Name      string                   `json:"name" doc:"Up to 63 letters, digits, dots, dashes and underscores"`
	URL       string                   `json:"url" doc:"Where to post. It is never shown again"`
	Format    alert.WebhookFormat      `json:"format,omitempty" enum:"json,slack" doc:"The form of the body; json unless set"`
	Events    []alert.NotificationType `json:"events,omitempty" maxItems:"100" doc:"The types of notification to send; all unless set"`
	Threshold *float64                 `json:"threshold,omitempty" minimum:"0" maximum:"100" doc:"The fall, in percent, beyond which a point has regressed; 5 unless set"`
}

// An AddedWebhook is a new webhook with its signing secret.
type AddedWebhook struct {
	alert.Webhook
	Secret string `json:"secret" doc:"The key of its signatures. It is never shown again"`
}

func webhookPath(name string) string { return "/webhooks/" + url.PathEscape(name) }

// Webhooks lists the webhooks.
func (c *Client) Webhooks(ctx context.Context) ([]alert.Webhook, error) {
	return listAll[alert.Webhook](ctx, c, "/webhooks", nil)
}

// AddWebhook adds a webhook.
func (c *Client) AddWebhook(ctx context.Context, req WebhookRequest) (*AddedWebhook, error) {
	return send[AddedWebhook](ctx, c, http.MethodPost, "/webhooks", req)
}

// RemoveWebhook removes a webhook with its deliveries.
func (c *Client) RemoveWebhook(ctx context.Context, name string) (*alert.Webhook, error) {
	return send[alert.Webhook](ctx, c, http.MethodDelete, webhookPath(name), noBody)
}

// TestWebhook sends a webhook one notification at once, and fails if it does not arrive.
func (c *Client) TestWebhook(ctx context.Context, name string) (*alert.Webhook, error) {
	return send[alert.Webhook](ctx, c, http.MethodPost, webhookPath(name)+"/test", noBody)
}

// Deliveries lists a webhook's deliveries, the latest first.
func (c *Client) Deliveries(ctx context.Context, name string) ([]alert.Delivery, error) {
	return listAll[alert.Delivery](ctx, c, webhookPath(name)+"/deliveries", nil)
}
