package store

import (
	"context"
	"fmt"
	"time"

	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
)

const poolColumns = `name, coalesce(reference_job, 0) AS reference, status`

// A poolRow has poolColumns. A pool embeds its status, so pgx would look for a column for each of the status's fields.
type poolRow struct {
	Name      string
	Reference job.ID
	Status    fleet.Status
}

func (r poolRow) pool() fleet.Pool {
	return fleet.Pool{Name: r.Name, Reference: r.Reference, Status: r.Status}
}

func pools(ctx context.Context, q querier, where string, args ...any) ([]fleet.Pool, error) {
	rows, err := queryRows[poolRow](ctx, q, `SELECT `+poolColumns+` FROM pools WHERE `+where+` ORDER BY name`, args...)
	if err != nil {
		return nil, fmt.Errorf("reading pools: %w", err)
	}
	found := make([]fleet.Pool, len(rows))
	for i, r := range rows {
		found[i] = r.pool()
	}
	return found, nil
}

// Pools lists the pools that have nodes.
func (s *Store) Pools(ctx context.Context) ([]fleet.Pool, error) {
	return pools(ctx, s.db, `EXISTS (SELECT FROM nodes WHERE pool = pools.name AND NOT removed)`)
}

// Pool returns one pool.
func (s *Store) Pool(ctx context.Context, name string) (*fleet.Pool, error) {
	return poolNamed(ctx, s.db, name)
}

func poolNamed(ctx context.Context, q querier, name string) (*fleet.Pool, error) {
	found, err := pools(ctx, q, `name = $1`, Clean(name))
	return onlyOne(found, err, "pool", name)
}

// lockPool has the transaction's next statement wait for a pool's lock, which
// serialises dispatch, expiry and verdicts within the pool.
func lockPool(tx *txn, pool string) {
	tx.later(`SELECT pg_advisory_xact_lock(hashtextextended('gpusweep pool ' || $1, 0))`, Clean(pool))
}

// lockAllPools locks the pools in the order of their names, and returns them as they then are.
func lockAllPools(ctx context.Context, tx *txn) ([]fleet.Pool, error) {
	all, err := pools(ctx, tx, `true`)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, p := range all {
		lockPool(tx, p.Name)
		names = append(names, p.Name)
	}
	return pools(ctx, tx, `name = ANY($1)`, names)
}

func saveStatus(tx *txn, pool string, status fleet.Status) {
	tx.later(`UPDATE pools SET status = $2 WHERE name = $1 AND status <> $2`, pool, status)
}

// SetReference names the job that a pool's nodes are compared with. Job 0 names none.
func (s *Store) SetReference(ctx context.Context, pool string, id job.ID) error {
	err := exec(ctx, s.db, `UPDATE pools SET reference_job = nullif($2::bigint, 0) WHERE name = $1`, Clean(pool), id)
	if err != nil {
		return fmt.Errorf("setting the reference of %s: %w", pool, err)
	}
	return nil
}

// UpdatePool has a function change a pool's status under its lock, and stores
// the status with the event that the function returns.
func (s *Store) UpdatePool(
	ctx context.Context, name string, change func(*fleet.Pool, time.Time) (fleet.Event, error),
) (*fleet.Pool, error) {
	return transact(ctx, s, func(tx *txn) (*fleet.Pool, error) {
		lockPool(tx, name)
		p, err := poolNamed(ctx, tx, name)
		if err != nil {
			return nil, err
		}
		now, err := clock(ctx, tx)
		if err != nil {
			return nil, err
		}
		event, err := change(p, now)
		if err != nil {
			return nil, err
		}
		saveStatus(tx, p.Name, p.Status)
		insertEvent(tx, event)
		return p, nil
	})
}
