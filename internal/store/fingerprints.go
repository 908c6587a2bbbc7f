package store

import (
	"context"
	"fmt"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
)

// CrashGroups groups the failures that a filter selects by fingerprint, the commonest first.
func (s *Store) CrashGroups(ctx context.Context, f api.CrashFilter, limit int) ([]api.CrashGroup, error) {
	type row struct {
		api.CrashGroup
		failure job.Failure
	}
	fields := func(r *row) []any {
		return []any{&r.Fingerprint, &r.Failed, &r.Nodes, &r.Configs, &r.FirstAt, &r.LastAt, &r.Example, &r.failure}
	}
	from, args := crashSource(f)
	rows, err := collect(ctx, s.db, fields, `
		SELECT g.fingerprint, g.failed, g.nodes, g.configs, g.first_at, g.last_at, latest.attempt_id, latest.failure
		FROM (
			SELECT l.fingerprint, count(*) AS failed, array_agg(DISTINCT l.node) AS nodes, array_agg(DISTINCT l.job_config) AS configs,
				min(l.ended_at) AS first_at, max(l.ended_at) AS last_at, max(l.seq) AS seq
			`+from+` AND `+selectedFailure+` AND `+notExperiment+` AND l.fingerprint <> ''
			GROUP BY 1 ORDER BY failed DESC, last_at DESC LIMIT $9
		) g JOIN loads latest USING (seq) ORDER BY g.failed DESC, g.last_at DESC`, replanned(append(args, limit))...)
	if err != nil {
		return nil, fmt.Errorf("grouping failures by fingerprint: %w", err)
	}
	groups := make([]api.CrashGroup, len(rows))
	for i, r := range rows {
		groups[i] = r.CrashGroup
		groups[i].Class = r.failure.Class
		groups[i].Evidence = r.failure.DecidingText()
	}
	return groups, nil
}

// FillFingerprints has a function give fingerprints to some failures that were stored without one.
func (s *Store) FillFingerprints(ctx context.Context, limit int, fingerprint func(*job.Failure) string) error {
	type row struct {
		id      job.AttemptID
		failure job.Failure
	}
	rows, err := collect(ctx, s.db, func(r *row) []any { return []any{&r.id, &r.failure} }, `
		SELECT attempt_id, coalesce(failure, '{}') FROM loads
		WHERE state = 'failed' AND fingerprint = '' ORDER BY seq DESC LIMIT $1`, limit)
	if err != nil {
		return fmt.Errorf("reading failures without a fingerprint: %w", err)
	}
	// Each has a transaction of its own, so that this never holds one attempt's lock while it waits for another's.
	for _, r := range rows {
		r.failure.Fingerprint = fingerprint(&r.failure)
		err := exec(ctx, s.db, `UPDATE loads SET fingerprint = $2, failure = $3 WHERE `+isLatestLoad,
			r.id, r.failure.Fingerprint, r.failure)
		if err != nil {
			return fmt.Errorf("storing the fingerprint of attempt %s: %w", r.id, err)
		}
	}
	return nil
}
