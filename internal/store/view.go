package store

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/api"
	"gpusweep/internal/health"
	"gpusweep/internal/node"
)

// viewLife bounds how long a view could be wrong, were the database replaced under it.
const viewLife = 10 * time.Minute

// A view is a pool's nodes and their latest attempts. Each pass brings it up to
// date by reading only what has changed.
//
// A node's stage and last heartbeat are not kept current.
type view struct {
	nodes   []node.Node // by name
	history map[string][]health.Attempt
	// failedArms are those with a failure in the history, and perhaps some that had one.
	failedArms []string
	// Every transaction before horizon had ended when the view was read.
	horizon int64
	expires time.Time
	// reviewed is the evidence of the last full review.
	reviewed   *health.Pool
	reviewedAt time.Time
}

// withView runs a transaction with the only reference to a view, which is kept
// for the next under the same key if this one commits.
func withView[T any](ctx context.Context, s *Store, key string, fn func(*txn, *view) (T, error)) (T, error) {
	var v *view
	result, err := transact(ctx, s, func(tx *txn) (T, error) {
		kept, _ := s.views.LoadAndDelete(key)
		if v, _ = kept.(*view); v == nil || time.Now().After(v.expires) {
			v = &view{horizon: math.MaxInt64, expires: time.Now().Add(viewLife)}
		}
		return fn(tx, v)
	})
	if err == nil {
		s.views.Store(key, v)
	}
	return result, err
}

// refresh returns what the health code weighs of a pool's nodes.
func (v *view) refresh(ctx context.Context, tx *txn, p *api.Pool) (*health.Pool, error) {
	var changed, ran []string
	since := v.horizon
	// The upper bound leaves out numbers that came with a backup from another server.
	err := tx.QueryRow(ctx, `
		WITH now AS (SELECT pg_snapshot_xmin(s)::text::bigint AS horizon, pg_snapshot_xmax(s)::text::bigint AS limit FROM pg_current_snapshot() s),
		changes AS (
			SELECT a.node, a.ended_at IS NOT NULL AS ran FROM attempts a
			WHERE a.changed BETWEEN $2 AND (SELECT "limit" FROM now) AND (SELECT pool FROM nodes WHERE name = a.node) = $1
			UNION SELECT name, false FROM nodes WHERE changed BETWEEN $2 AND (SELECT "limit" FROM now)
			UNION SELECT name, true FROM nodes WHERE pool = $1 AND $2 > (SELECT horizon FROM now))
		SELECT horizon, array(SELECT node FROM changes), array(SELECT node FROM changes WHERE ran) FROM now`, p.Name, since).Scan(&v.horizon, &changed, &ran)
	if since > v.horizon { // the view is new, or the database is
		v.nodes, v.history = nil, map[string][]health.Attempt{}
	}
	if err == nil && len(changed) > 0 {
		err = v.update(ctx, tx, p.Name, changed, ran, since)
	}
	return &health.Pool{Name: p.Name, Status: p.Status, Nodes: v.nodes, History: v.history}, err
}

// update reads some nodes again, and then the history of those that ran
// something. In that order, a node that shows as idle has its last attempt in
// the history, and so cannot be given work before that is judged.
func (v *view) update(ctx context.Context, tx *txn, pool string, changed, ran []string, since int64) error {
	fresh, err := nodes(ctx, tx, `n.name = ANY($1)`, changed)
	if err != nil {
		return err
	}
	var joined, caughtUp []string
	for _, n := range fresh {
		i, known := slices.BinarySearchFunc(v.nodes, n.Name, func(n node.Node, name string) int { return strings.Compare(n.Name, name) })
		switch {
		case n.Pool != pool && known:
			v.nodes = slices.Delete(v.nodes, i, i+1)
			delete(v.history, n.Name)
		case n.Pool != pool:
		case !known:
			v.nodes, joined = slices.Insert(v.nodes, i, n), append(joined, n.Name)
		default:
			// Its attempt may have ended since the changes were listed.
			if was := v.nodes[i].Running; slices.Contains(ran, n.Name) || n.Running == nil || was != nil && was.Attempt != n.Running.Attempt {
				caughtUp = append(caughtUp, n.Name)
			}
			v.nodes[i] = n
		}
	}
	if err := v.loadHistory(ctx, tx, joined); err != nil {
		return err
	}
	return v.extendHistory(ctx, tx, caughtUp, since)
}
