package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unique"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
)

// A node's history is the latest health.Window of the attempts that are weighed,
// and its latest reference runs, which a run of short jobs would otherwise push out.
const (
	weighed    = `a.state IN ('succeeded', 'failed') AND a.action <> 'none' AND a.purpose NOT IN ('diagnosis', 'bisection')`
	references = 4
)

func (v *View) loadHistory(ctx context.Context, tx *txn, names []string) error {
	return v.mergeHistory(ctx, tx, names, `
		unnest($1::text[]) n (name), LATERAL (
			(SELECT seq FROM attempts a WHERE node = n.name AND `+weighed+` ORDER BY seq DESC LIMIT $2)
			UNION (SELECT seq FROM attempts WHERE node = n.name AND state = 'succeeded' AND purpose = 'reference' ORDER BY seq DESC LIMIT $3)
		) latest JOIN attempts a USING (seq)`, health.Window, references)
}

// extendHistory takes in what has changed since a horizon. That is few attempts, where a node's own are many.
func (v *View) extendHistory(ctx context.Context, tx *txn, names []string, since int64) error {
	return v.mergeHistory(ctx, tx, names, `
		(SELECT * FROM (
			SELECT * FROM attempts WHERE changed BETWEEN $2 AND (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint) OFFSET 0) a
		WHERE node = ANY($1) AND `+weighed+`) a`, since)
}

// mergeHistory reads a FROM item of attempts a, whose first argument is the nodes' names.
func (v *View) mergeHistory(ctx context.Context, tx *txn, names []string, from string, args ...any) error {
	if len(names) == 0 {
		return nil
	}
	type row struct {
		health.Attempt
		traits string
	}
	rows, err := collect(ctx, tx, func(r *row) []any {
		return []any{
			&r.ID, &r.Seq, &r.Job, &r.Node, &r.Arm, &r.Image, &r.traits, &r.Purpose, &r.Passed, &r.Class, &r.Action, &r.Throughput,
			&r.Fingerprint, &r.Refunded, &r.Blamed, &r.Void, &r.Started, &r.Ended, &r.Gang, &r.Follows, &r.Unnamed, &r.Share,
		}
	}, `
		SELECT coalesce(a.part_of, a.id), a.seq, a.job_id, a.node, j.arm, j.image, j.traits, a.purpose, a.state = 'succeeded', a.class, a.action, a.throughput,
			a.fingerprint, a.refunded, a.blamed, a.void, a.created_at, a.ended_at,
			coalesce(a.gang, 0), a.follows, a.state = 'failed' AND a.share < 1, a.share
		FROM `+from+`, LATERAL (SELECT arm, image, traits FROM jobs WHERE id = a.job_id OFFSET 0) j ORDER BY a.seq`, append([]any{names}, args...)...)
	if err != nil {
		return fmt.Errorf("reading the nodes' latest attempts: %w", err)
	}
	for _, r := range rows {
		r.Node = intern(r.Node)
		r.Arm = intern(r.Arm)
		r.Image = intern(r.Image)
		r.Purpose = intern(r.Purpose)
		r.Traits = job.ParseTraits(intern(r.traits))
		v.history[r.Node] = withAttempt(v.history[r.Node], r.Attempt)
		if i, known := slices.BinarySearch(v.failedArms, r.Arm); !known && !r.Passed {
			v.failedArms = slices.Insert(v.failedArms, i, r.Arm)
		}
	}
	return nil
}

// withAttempt adds or replaces an attempt, and drops what that pushes out of the history.
func withAttempt(history []health.Attempt, a health.Attempt) []health.Attempt {
	if history == nil {
		history = make([]health.Attempt, 0, health.Window+1)
	}
	i, known := slices.BinarySearchFunc(history, a.Seq, func(a health.Attempt, seq int64) int { return cmp.Compare(a.Seq, seq) })
	if known {
		history[i] = a
		return history
	}
	history = slices.Insert(history, i, a)
	seen := 0 // reference runs, from the latest back
	for i := range slices.Backward(history) {
		reference := history[i].Passed && history[i].Purpose == job.Reference
		if reference {
			seen++
		}
		if i < len(history)-health.Window && (!reference || seen > references) {
			history = slices.Delete(history, i, i+1)
		}
	}
	return history
}

// intern shares the few texts that a large history repeats.
func intern[T ~string](text T) T { return unique.Make(text).Value() }
