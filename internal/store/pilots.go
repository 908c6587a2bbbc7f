package store

import (
	"cmp"
	"context"

	"gpusweep/internal/api"
	"gpusweep/internal/health"
	"gpusweep/internal/node"
	"gpusweep/internal/scheduler"
)

// pilotWindow is how far into the queue a launcher's question looks.
const pilotWindow = 1000

// Pilots says what a Slurm launcher should ask for. It changes nothing.
func (s *Store) Pilots(ctx context.Context, offer scheduler.Offer, policy health.Policy) (scheduler.Wanted, error) {
	p := api.Pool{Name: clean(node.PoolOf(offer.Labels))}
	known, err := pools(ctx, s.db, `name = $1`, p.Name)
	if err != nil {
		return scheduler.Wanted{}, err
	}
	key := "pilots " + p.Name
	if len(known) > 0 {
		p = known[0]
	} else {
		defer s.views.Delete(key) // there is no pool before its first pilot, and may never be
	}
	return withView(ctx, s, key, func(tx *txn, v *view) (wanted scheduler.Wanted, _ error) {
		pool, err := s.evidence(ctx, tx, v, &p)
		if err != nil {
			return wanted, err
		}
		queue, queueErr := demands(ctx, tx, `
			WHERE `+due+` AND runner = ANY($1::text[] || array(SELECT name FROM nodes WHERE pool = $2))
			ORDER BY retry DESC, priority DESC, turn, id LIMIT $3`, offer.Labels, p.Name, pilotWindow)
		now, err := clock(ctx, tx)
		if err = cmp.Or(queueErr, err); err != nil {
			return wanted, err
		}
		return scheduler.Pilots(policy, pool, queue, offer, now), nil
	})
}
