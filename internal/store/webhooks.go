package store

import (
	"context"
	"fmt"

	"gpusweep/internal/alert"
)

// A Destination is all that posting to a webhook takes. Its URL and secret never leave the orchestrator.
type Destination struct {
	URL    string
	Secret string
	Format alert.WebhookFormat
}

// webhookColumns are those of a webhook w that may be shown.
const webhookColumns = `w.name, w.origin, w.format, w.events, w.threshold, w.created_by, w.created_at,
	(SELECT count(*) FROM deliveries WHERE webhook = w.name AND state = 'pending') AS pending,
	coalesce((SELECT error FROM deliveries WHERE webhook = w.name AND tries > 0 ORDER BY id DESC LIMIT 1), '')
		AS last_error`

// AddWebhook stores a webhook with its secrets.
func (s *Store) AddWebhook(ctx context.Context, w alert.Webhook, url, secret string) (*alert.Webhook, error) {
	events := append([]alert.NotificationType{}, w.Events...) // a list even if empty
	added, err := queryRows[alert.Webhook](ctx, s.db, `
		INSERT INTO webhooks AS w (name, url, secret, origin, format, events, threshold, created_by)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING RETURNING `+webhookColumns,
		w.Name, url, secret, Clean(w.Origin), w.Format, events, w.Threshold, Clean(w.CreatedBy))
	if err != nil {
		return nil, fmt.Errorf("storing the webhook: %w", err)
	}
	if len(added) == 0 {
		return nil, Conflict(fmt.Sprintf("a webhook is named %q already; remove it first", w.Name))
	}
	return &added[0], nil
}

// Webhooks lists the webhooks by name.
func (s *Store) Webhooks(ctx context.Context) ([]alert.Webhook, error) {
	found, err := queryRows[alert.Webhook](ctx, s.db, `SELECT `+webhookColumns+` FROM webhooks w ORDER BY name`)
	if err != nil {
		return nil, fmt.Errorf("reading webhooks: %w", err)
	}
	return found, nil
}

// Webhook returns one webhook.
func (s *Store) Webhook(ctx context.Context, name string) (*alert.Webhook, error) {
	found, err := queryRows[alert.Webhook](ctx, s.db, `SELECT `+webhookColumns+` FROM webhooks w WHERE name = $1`, Clean(name))
	return onlyOne(found, err, "webhook", name)
}

// Destination returns the secrets of a webhook.
func (s *Store) Destination(ctx context.Context, name string) (*Destination, error) {
	found, err := queryRows[Destination](ctx, s.db, `SELECT url, secret, format FROM webhooks WHERE name = $1`, Clean(name))
	return onlyOne(found, err, "webhook", name)
}

// RemoveWebhook deletes a webhook with its deliveries.
func (s *Store) RemoveWebhook(ctx context.Context, name string) (*alert.Webhook, error) {
	found, err := queryRows[alert.Webhook](ctx, s.db, `DELETE FROM webhooks w WHERE name = $1 RETURNING `+webhookColumns, Clean(name))
	return onlyOne(found, err, "webhook", name)
}
