package httpapi

import (
	"context"

	"gpusweep/internal/access"
	"gpusweep/internal/alert"
	"gpusweep/internal/api"
)

func (s *server) webhookRoutes() {
	route(s, operation(access.Operator, "GET /webhooks", "list-webhooks", "List the webhooks, without their secrets"),
		s.listWebhooks)
	route(s, operation(access.Operator, "POST /webhooks", "add-webhook", "Add a webhook"), s.addWebhook)
	route(s, operation(access.Operator, "DELETE /webhooks/{name}", "remove-webhook", "Remove a webhook"), s.removeWebhook)
	route(s, operation(access.Operator, "POST /webhooks/{name}/test", "test-webhook", "Send a webhook a test at once"),
		s.testWebhook)
	route(s, operation(access.Operator, "GET /webhooks/{name}/deliveries", "list-deliveries",
		"List a webhook's deliveries, the latest first"),
		s.listDeliveries)
}

func (s *server) listWebhooks(ctx context.Context, _ *noInput) (api.List[alert.Webhook], error) {
	webhooks, err := s.store.Webhooks(ctx)
	return unpaged(webhooks), err
}

func (s *server) addWebhook(ctx context.Context, in *body[api.WebhookRequest]) (*api.AddedWebhook, error) {
	added, err := s.control.AddWebhook(ctx, in.Body)
	if err != nil {
		return nil, err
	}
	audit(ctx, "%s, to %s", added.Name, added.Origin)
	return added, nil
}

func (s *server) removeWebhook(ctx context.Context, in *named) (*alert.Webhook, error) {
	return s.control.RemoveWebhook(ctx, in.Name)
}

func (s *server) testWebhook(ctx context.Context, in *named) (*alert.Webhook, error) {
	return s.control.TestWebhook(ctx, in.Name)
}

type listDeliveriesInput struct {
	Name string `path:"name" doc:"The name of the webhook"`
	Paging
}

func (s *server) listDeliveries(ctx context.Context, in *listDeliveriesInput) (api.List[alert.Delivery], error) {
	if _, err := s.store.Webhook(ctx, in.Name); err != nil {
		return api.List[alert.Delivery]{}, err
	}
	deliveries, err := s.store.Deliveries(ctx, in.Name, in.page())
	return paged(in.Paging, deliveries, func(d *alert.Delivery) int64 { return d.ID }), err
}
