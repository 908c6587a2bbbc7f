package store

import (
	"context"
	"fmt"

	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
)

// UnannouncedEvents lists the oldest events that have not been announced.
func (s *Store) UnannouncedEvents(ctx context.Context, limit int) ([]fleet.Event, error) {
	events, err := queryRows[fleet.Event](ctx, s.db,
		`SELECT `+eventColumns+` FROM events WHERE NOT announced ORDER BY id LIMIT $1`, limit)
	if err != nil {
		return nil, fmt.Errorf("reading the events to announce: %w", err)
	}
	return events, nil
}

// AnnounceEvent queues an event's notifications, unless another orchestrator has.
func (s *Store) AnnounceEvent(ctx context.Context, id int64, outgoing []Outgoing) error {
	err := s.queueOnce(ctx, outgoing, `UPDATE events SET announced = true WHERE id = $1 AND NOT announced`, id)
	if err != nil {
		return fmt.Errorf("announcing event %d: %w", id, err)
	}
	return nil
}

// An UnannouncedSweep is a sweep that has changed since its end was last announced, if it ever was.
type UnannouncedSweep struct {
	ID job.SweepID
	// Changes are the transactions that are known to have submitted or reopened it.
	Changes []int64
}

// UnannouncedSweeps lists those of them that have no queued or running job.
func (s *Store) UnannouncedSweeps(ctx context.Context) ([]UnannouncedSweep, error) {
	// A sweep's last jobs end last, so the search for an unfinished one goes backwards through jobs_by_sweep.
	found, err := queryRows[UnannouncedSweep](ctx, s.db, `
		SELECT sweep_id AS id, changes
		FROM (SELECT sweep_id, array_agg(change) AS changes FROM unannounced_sweeps GROUP BY sweep_id) u
		WHERE (
			SELECT id FROM jobs WHERE `+equalsInOrder("sweep_id", "u.sweep_id")+` AND ended_at IS NULL
			ORDER BY sweep_id DESC, id DESC LIMIT 1) IS NULL
		ORDER BY sweep_id`)
	if err != nil {
		return nil, fmt.Errorf("reading the sweeps to announce: %w", err)
	}
	return found, nil
}

// AnnounceSweep queues the notifications of a sweep's end, unless another orchestrator has.
func (s *Store) AnnounceSweep(ctx context.Context, u UnannouncedSweep, outgoing []Outgoing) error {
	err := s.queueOnce(ctx, outgoing,
		`DELETE FROM unannounced_sweeps WHERE sweep_id = $1 AND change = ANY($2)`, u.ID, u.Changes)
	if err != nil {
		return fmt.Errorf("announcing %s: %w", u.ID, err)
	}
	return nil
}

// queueOnce runs a statement and, if that changed a row, queues deliveries in the same transaction.
func (s *Store) queueOnce(ctx context.Context, outgoing []Outgoing, sql string, args ...any) error {
	return s.inTransaction(ctx, func(tx *txn) error {
		tag, err := tx.Exec(ctx, sql, args...)
		if err != nil {
			return err
		}
		if tag.RowsAffected() > 0 {
			queueDeliveries(tx, outgoing)
		}
		return nil
	})
}
