package store

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/health"
	"gpusweep/internal/node"
)

// viewLife bounds how long a view could be wrong, were the database replaced under it.
const viewLife = 10 * time.Minute

// A view is a pool's nodes and their latest attempts. Each pass brings it up to
// date by reading only the nodes that have changed.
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
func withView[T any](ctx context.Context, s *Store, key string, fn func(pgx.Tx, *view) (T, error)) (T, error) {
	var v *view
	result, err := transact(ctx, s, func(tx pgx.Tx) (T, error) {
		kept, _ := s.views.LoadAndDelete(key)
		if v, _ = kept.(*view); v == nil || time.Now().After(v.expires) {
			v = &view{history: map[string][]health.Attempt{}, horizon: math.MaxInt64, expires: time.Now().Add(viewLife)}
		}
		return fn(tx, v)
	})
	if err == nil {
		s.views.Store(key, v)
	}
	return result, err
}

// refresh returns what the health code weighs of a pool's nodes.
func (v *view) refresh(ctx context.Context, tx pgx.Tx, p *Pool) (*health.Pool, error) {
	var changed, ran []string
	// The upper bound leaves out numbers that came with a backup from another server.
	err := tx.QueryRow(ctx, `
		WITH now AS (SELECT pg_snapshot_xmin(s)::text::bigint AS horizon, pg_snapshot_xmax(s)::text::bigint AS limit FROM pg_current_snapshot() s),
		changes AS (
			SELECT a.node, a.ended_at IS NOT NULL AS ran FROM attempts a
			WHERE a.changed BETWEEN $2 AND (SELECT "limit" FROM now) AND (SELECT pool FROM nodes WHERE name = a.node) = $1
			UNION SELECT name, false FROM nodes WHERE changed BETWEEN $2 AND (SELECT "limit" FROM now)
			UNION SELECT name, true FROM nodes WHERE pool = $1 AND $2 > (SELECT horizon FROM now))
		SELECT horizon, array(SELECT node FROM changes), array(SELECT node FROM changes WHERE ran) FROM now`, p.Name, v.horizon).Scan(&v.horizon, &changed, &ran)
	if err == nil && len(changed) > 0 {
		err = v.update(ctx, tx, p.Name, changed, ran)
	}
	return &health.Pool{Name: p.Name, Status: p.Status, Nodes: v.nodes, History: v.history}, err
}

// update reads some nodes again, and then the history of those that ran
// something. In that order, a node that shows as idle has its last attempt in
// the history, and so cannot be given work before that is judged.
func (v *view) update(ctx context.Context, tx pgx.Tx, pool string, changed, ran []string) error {
	fresh, err := nodes(ctx, tx, `n.name = ANY($1)`, changed)
	if err != nil {
		return err
	}
	for _, n := range fresh {
		i, known := slices.BinarySearchFunc(v.nodes, n.Name, func(n node.Node, name string) int { return strings.Compare(n.Name, name) })
		switch {
		case n.Pool != pool && known:
			v.nodes = slices.Delete(v.nodes, i, i+1)
			delete(v.history, n.Name)
		case n.Pool != pool:
		case !known:
			v.nodes, ran = slices.Insert(v.nodes, i, n), append(ran, n.Name)
		default:
			if was := v.nodes[i].Running; n.Running == nil || was != nil && was.Attempt != n.Running.Attempt {
				ran = append(ran, n.Name) // it may have ended since the changes were listed
			}
			v.nodes[i] = n
		}
	}
	return v.readHistory(ctx, tx, pool, ran)
}

func (v *view) readHistory(ctx context.Context, tx pgx.Tx, pool string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	type row struct {
		health.Attempt
		traits string
	}
	// References are read apart, or a run of short jobs would push them out.
	rows, err := collect(ctx, tx, func(r *row) []any {
		return []any{&r.ID, &r.Job, &r.Node, &r.Arm, &r.Image, &r.traits, &r.Purpose, &r.Passed, &r.Class, &r.Action, &r.Throughput, &r.Refunded, &r.Void, &r.Started, &r.Ended}
	}, `
		SELECT a.id, a.job_id, a.node, j.arm, j.image, j.traits, a.purpose, a.state = 'succeeded', a.class, a.action, a.throughput, a.refunded, a.void, a.created_at, a.ended_at
		FROM nodes n, LATERAL (
			(SELECT seq FROM attempts WHERE node = n.name AND state IN ('succeeded', 'failed') AND action <> 'none' AND purpose <> 'diagnosis' ORDER BY seq DESC LIMIT $3)
			UNION (SELECT seq FROM attempts WHERE node = n.name AND state = 'succeeded' AND purpose = 'reference' ORDER BY seq DESC LIMIT 4)
		) latest JOIN attempts a USING (seq) JOIN jobs j ON j.id = a.job_id
		WHERE n.name = ANY($1) AND n.pool = $2 ORDER BY a.seq`, names, pool, health.Window)
	for _, name := range names {
		delete(v.history, name)
	}
	for _, r := range rows {
		if v.history[r.Node] == nil {
			v.history[r.Node] = make([]health.Attempt, 0, health.Window)
		}
		r.Node, r.Arm, r.Image, r.Purpose, r.Traits = intern(r.Node), intern(r.Arm), intern(r.Image), intern(r.Purpose), parseTraits(intern(r.traits))
		v.history[r.Node] = append(v.history[r.Node], r.Attempt)
		if i, known := slices.BinarySearch(v.failedArms, r.Arm); !known && !r.Passed {
			v.failedArms = slices.Insert(v.failedArms, i, r.Arm)
		}
	}
	return err
}

// intern shares the few texts that a large history repeats.
func intern[T ~string](text T) T { return unique.Make(text).Value() }
