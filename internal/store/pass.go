package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gpusweep/internal/fleet"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/health"
)

// A Pass is a transaction on one pool. The caller reads the evidence and the
// queue, decides, and writes its verdict and its assignments.
type Pass struct {
	tx   *txn
	view *View
	Pool *fleet.Pool
	// Now is the time on Postgres's clock, the only one that decides anything.
	Now time.Time
}

// LockPool runs fn in a transaction that holds the lock of the view's pool, so
// that no other pass decides about its nodes meanwhile. It may call fn again
// if the transaction had to start over.
//
// The commit does not wait for the disk. Whatever relies on the pass, such as
// a claim, puts it there with its own commit.
func (s *Store) LockPool(ctx context.Context, v *View, fn func(*Pass) error) error {
	return s.runPass(ctx, v, func(p *Pass) error {
		lockPool(p.tx, v.pool)
		if err := p.readPool(ctx); err != nil {
			return err
		}
		return fn(p)
	})
}

// InspectPool is like LockPool for a caller that only reads, and takes no lock.
// A pool that does not exist yet reads as an empty one.
func (s *Store) InspectPool(ctx context.Context, v *View, fn func(*Pass) error) error {
	return s.runPass(ctx, v, func(p *Pass) error {
		err := p.readPool(ctx)
		if IsNotFound(err) {
			p.Pool = &fleet.Pool{Name: v.pool}
			p.Now, err = clock(ctx, p.tx)
		}
		if err != nil {
			return err
		}
		return fn(p)
	})
}

func (s *Store) runPass(ctx context.Context, v *View, fn func(*Pass) error) error {
	err := s.inTransaction(ctx, func(tx *txn) error {
		tx.planByIndexes()
		v.begin()
		return fn(&Pass{tx: tx, view: v})
	})
	if err == nil {
		v.uncommitted = false
	}
	return err
}

func (p *Pass) readPool(ctx context.Context) error {
	type row struct {
		poolRow
		Now time.Time
	}
	r, err := queryRow[row](ctx, p.tx,
		`SELECT `+poolColumns+`, clock_timestamp() AS now FROM pools, `+withoutFlush+` WHERE name = $1`, p.view.pool)
	if errors.Is(err, pgx.ErrNoRows) {
		return NotFound("pool " + p.view.pool)
	}
	if err != nil {
		return fmt.Errorf("reading pool %s: %w", p.view.pool, err)
	}
	p.Pool = new(r.pool())
	p.Now = r.Now
	return nil
}

// Nodes returns the pool's nodes and their latest attempts. It is the part of
// the evidence that is cheap to keep current.
func (p *Pass) Nodes(ctx context.Context) (*health.Pool, error) {
	if err := p.view.refresh(ctx, p.tx); err != nil {
		return nil, fmt.Errorf("reading the nodes of %s: %w", p.Pool.Name, err)
	}
	return &health.Pool{Name: p.Pool.Name, Status: p.Pool.Status, Nodes: p.view.nodes, History: p.view.history}, nil
}
