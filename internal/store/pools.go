package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gpusweep/internal/api"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

func pools(ctx context.Context, q querier, where string, args ...any) ([]api.Pool, error) {
	return collect(ctx, q, func(p *api.Pool) []any { return []any{&p.Name, &p.Reference, &p.Status} },
		`SELECT name, coalesce(reference_job, 0), status FROM pools WHERE `+where+` ORDER BY name`, args...)
}

// Pools lists the pools that have nodes.
func (s *Store) Pools(ctx context.Context) ([]api.Pool, error) {
	return pools(ctx, s.db, `EXISTS (SELECT FROM nodes WHERE pool = pools.name)`)
}

func lockedPool(ctx context.Context, tx *txn, name string) (*api.Pool, error) {
	lockPool(tx, clean(name))
	found, err := pools(ctx, tx, `name = $1`, clean(name))
	return sole(found, err, "pool", name)
}

func lockAllPools(ctx context.Context, tx *txn) (locked []*api.Pool, _ error) {
	all, err := pools(ctx, tx, `true`)
	for i := 0; i < len(all) && err == nil; i++ {
		var p *api.Pool
		p, err = lockedPool(ctx, tx, all[i].Name)
		locked = append(locked, p)
	}
	return locked, err
}

func saveStatus(tx *txn, pool string, status health.Status) {
	tx.later(`UPDATE pools SET status = $2 WHERE name = $1 AND status <> $2`, pool, status)
}

// SetReference names the job that a pool's nodes are compared with. Job 0 names none.
func (s *Store) SetReference(ctx context.Context, pool string, id job.ID) (*api.Pool, error) {
	return transact(ctx, s, func(tx *txn) (*api.Pool, error) {
		p, err := lockedPool(ctx, tx, pool)
		if err != nil {
			return nil, err
		}
		if p.Reference = id; id != 0 {
			j, err := lockJob(ctx, tx, id)
			if err != nil {
				return nil, err
			}
			members, err := nodes(ctx, tx, `n.pool = $1`, pool)
			if err != nil {
				return nil, err
			}
			runsAnywhere := len(j.Placement.Only) == 0 && slices.ContainsFunc(members, func(n node.Node) bool { return n.Serves(j.Point.Runner) })
			if j.State != job.Succeeded || !runsAnywhere {
				return nil, Conflict(fmt.Sprintf("a reference must be a job of %s that has succeeded and is not pinned to nodes", pool))
			}
		}
		return p, exec(ctx, tx, `UPDATE pools SET reference_job = nullif($2::bigint, 0) WHERE name = $1`, pool, id)
	})
}

// Resume ends a pool's pause or incident on an operator's word.
func (s *Store) Resume(ctx context.Context, pool string, order health.Order) (*api.Pool, error) {
	return transact(ctx, s, func(tx *txn) (*api.Pool, error) {
		p, err := lockedPool(ctx, tx, pool)
		if err != nil {
			return nil, err
		}
		if p.Outage.State == "" {
			return nil, Conflict(pool + " is not paused")
		}
		now, err := clock(ctx, tx)
		p.Outage = health.Outage{Since: now}
		saveStatus(tx, pool, p.Status)
		return p, errors.Join(err, insertEvent(ctx, tx, health.Event{
			At: now, Pool: pool, Kind: health.OfPool, Subject: pool, State: "resumed", Evidence: fmt.Sprintf("%s was resumed by %s: %s", pool, order.By, order.Reason),
		}))
	})
}
