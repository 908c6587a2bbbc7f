package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"gpusweep/internal/bus"
	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// A Beat is what a node should know after a heartbeat.
type Beat struct {
	// Open is the node's attempt, if it has one.
	Open     job.AttemptID
	Unwanted bool
	// News says that the node may have just become able to work.
	News bool
}

// Heartbeat registers a node or renews its lease.
func (s *Store) Heartbeat(ctx context.Context, name string, h bus.Heartbeat) (b Beat, err error) {
	var state job.AttemptState
	err = s.db.QueryRow(ctx, `
		WITH before AS (SELECT online, facts::text FROM nodes WHERE name = $1),
		pool AS (INSERT INTO pools (name) VALUES ($2) ON CONFLICT DO NOTHING),
		beat AS (
			INSERT INTO nodes (name, pool, labels, instance, facts, unshipped, online, last_heartbeat) VALUES ($1, $2, $3, $4, $5, $6, true, now())
			ON CONFLICT (name) DO UPDATE SET pool = $2, labels = $3, instance = $4, facts = $5, unshipped = $6, online = true, last_heartbeat = now()
			WHERE nodes.instance = $4 OR NOT nodes.online
			RETURNING facts::text)
		SELECT coalesce(a.id::text, ''), coalesce(a.state, ''), coalesce(a.unwanted, false),
			NOT EXISTS (SELECT FROM before WHERE online AND before.facts = beat.facts)
		FROM beat LEFT JOIN attempts a ON a.node = $1 AND a.open, `+unhurried,
		name, node.PoolOf(h.Labels), h.Labels, clean(h.Instance), h.Facts, h.Unshipped).Scan(&b.Open, &state, &b.Unwanted, &b.News)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return b, Conflict(fmt.Sprintf("another agent is online as %s; stop it and wait for its lease to expire, or choose another --name", name))
	case unstorable(err):
		return b, Conflict("the heartbeat cannot be stored: " + err.Error())
	case err == nil && h.Leaving:
		return Beat{News: true}, s.leave(ctx, name, node.PoolOf(h.Labels))
	case err == nil && state == job.AttemptLost && h.Holding == b.Open:
		return transact(ctx, s, func(tx *txn) (Beat, error) { return b, resume(ctx, tx, name, b.Open) })
	}
	return b, err
}

// resume takes a lost attempt back, unless its job has been given to another node.
func resume(ctx context.Context, tx *txn, name string, id job.AttemptID) error {
	h, err := hold(ctx, tx, name, id)
	if err != nil || h.State != job.AttemptLost || !h.Open || h.Purpose == h.job.Purpose && h.job.State != job.Queued {
		return err
	}
	if err := exec(ctx, tx, `UPDATE attempts SET state = 'running' WHERE id = $1`, id); err != nil {
		return err
	}
	return settle(ctx, tx, h.Job)
}

func nodes(ctx context.Context, q querier, where string, args ...any) ([]node.Node, error) {
	found, err := collect(ctx, q, func(n *node.Node) []any {
		return []any{&n.Name, &n.Pool, &n.Labels, &n.Facts, &n.Standing, &n.Online, &n.LastHeartbeat, &n.Unshipped, &n.Running}
	}, `
		SELECT n.name, n.pool, n.labels, n.facts, n.standing, n.online, n.last_heartbeat, n.unshipped, (
			SELECT json_build_object('attempt', a.id, 'job', 'j' || j.id, 'purpose', a.purpose, 'arm', j.arm, 'image', j.image,
				'stage', a.stages -> -1 ->> 'stage')
			FROM attempts a JOIN jobs j ON j.id = a.job_id WHERE a.node = n.name AND a.open)
		FROM nodes n WHERE `+where+` ORDER BY n.pool, n.name`, args...)
	for i := range found {
		found[i].Summarize()
	}
	return found, err
}

func nodeNamed(ctx context.Context, q querier, name string) (*node.Node, error) {
	found, err := nodes(ctx, q, `n.name = $1`, clean(name))
	return sole(found, err, "node", name)
}

// Nodes lists the fleet.
func (s *Store) Nodes(ctx context.Context) ([]node.Node, error) { return nodes(ctx, s.db, `true`) }

// Profiles lists the fleet with each node's record.
func (s *Store) Profiles(ctx context.Context) ([]node.Profile, error) { return s.profiles(ctx, `true`) }

// Profile returns one node with its record.
func (s *Store) Profile(ctx context.Context, name string) (*node.Profile, error) {
	found, err := s.profiles(ctx, `n.name = $1`, clean(name))
	return sole(found, err, "node", name)
}

func (s *Store) profiles(ctx context.Context, where string, args ...any) ([]node.Profile, error) {
	fleet, err := nodes(ctx, s.db, where, args...)
	if err != nil {
		return nil, err
	}
	type row struct {
		node.Total
		name, traits string
	}
	rows, err := collect(ctx, s.db, func(r *row) []any { return []any{&r.name, &r.traits, &r.Class, &r.Attempts, &r.Seconds} },
		`SELECT t.* FROM tallies t JOIN nodes n ON n.name = t.node WHERE `+where+` ORDER BY t.class, t.traits`, args...)
	records := map[string]node.Record{}
	for _, r := range rows {
		r.Traits = parseTraits(r.traits)
		records[r.name] = append(records[r.name], r.Total)
	}
	profiles := make([]node.Profile, len(fleet))
	for i, n := range fleet {
		p := node.Profile{Node: n, Record: append(node.Record{}, records[n.Name]...)}
		p.Passed, p.Crashed = p.Record.Count(nil)
		profiles[i] = p
	}
	return profiles, err
}

func parseTraits(text string) job.Traits {
	traits := job.Traits{}
	for name := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		traits = append(traits, job.Trait(name))
	}
	return traits
}

// Instruct carries out an operator's order on a node.
func (s *Store) Instruct(ctx context.Context, name string, instruction health.Instruction, order health.Order) error {
	order.Reason, order.By = clean(order.Reason), clean(order.By)
	_, err := transact(ctx, s, func(tx *txn) (*node.Node, error) {
		n, err := nodeNamed(ctx, tx, name)
		if err != nil {
			return nil, err
		}
		lockPool(tx, n.Pool)
		now, err := clock(ctx, tx)
		if err == nil {
			n, err = nodeNamed(ctx, tx, name) // as it is under the lock
		}
		if err != nil {
			return nil, err
		}
		event, err := instruction(n, order, now)
		if err != nil {
			return nil, Conflict(err.Error())
		}
		return n, errors.Join(saveStanding(ctx, tx, n), insertEvent(ctx, tx, event))
	})
	return err
}

func saveStanding(ctx context.Context, tx *txn, n *node.Node) error {
	return exec(ctx, tx, `UPDATE nodes SET standing = $2 WHERE name = $1`, n.Name, n.Standing)
}
