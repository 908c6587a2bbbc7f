package store

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/job"
)

// A ResultFilter selects the accepted results of some jobs.
type ResultFilter struct {
	JobFilter
	Point job.PointFilter
	// Node keeps the results that were measured on one node.
	Node string
	// Since and Until bound when the results were measured.
	Since, Until time.Time
	// All adds the results that were not accepted.
	All bool
	// Published leaves out the results that have not been published.
	Published bool
}

// conditions returns the filter's conditions on results r and jobs j.
func (f ResultFilter) conditions() *conditions {
	c := f.JobFilter.conditions()
	c.matchPoint("r.point", f.Point)
	c.narrowBySeries(f.Point)
	c.match("(SELECT node FROM attempts WHERE id = r.attempt_id)", f.Node)
	c.within("r.created_at", f.Since, f.Until)
	if !f.All {
		c.add("r.accepted")
	}
	if f.Published {
		c.add("r.published")
	}
	return c
}

// headlineColumns are all of a result but its latency, its metrics and its environment, which are most of its size.
const headlineColumns = `r.id, j.id AS job, j.sweep_id AS sweep, a.id AS attempt, a.node, j.config, j.arm, r.point,
	r.accepted, a.simulated, r.provenance, r.published, j.reuses AS reused_from, r.created_at, r.sandbox, r.summary,
	r.warnings, j.variant, j.repeat`

// queryResults runs a query of headlineColumns, and of any other columns of results.
func queryResults(ctx context.Context, q querier, sql string, args ...any) ([]job.Result, error) {
	type row struct {
		job.Result
		// Provenance is one column, where a result embeds its fields.
		Provenance job.Provenance
	}
	rows, err := queryRows[row](ctx, q, sql, args...)
	if err != nil {
		return nil, err
	}
	results := make([]job.Result, len(rows))
	for i, r := range rows {
		results[i] = r.Result
		results[i].Provenance = r.Provenance
	}
	return results, nil
}

// resultsByID reads some results, the oldest first, with headlineColumns and some more columns.
func (s *Store) resultsByID(ctx context.Context, ids []int64, more ...string) ([]job.Result, error) {
	if len(ids) == 0 {
		return []job.Result{}, nil
	}
	found, err := queryResults(ctx, s.db, `
		SELECT `+strings.Join(append([]string{headlineColumns}, more...), ", ")+` FROM results r,
			LATERAL (SELECT * FROM jobs WHERE id = r.job_id`+byKey+`) j,
			LATERAL (SELECT * FROM attempts WHERE id = r.attempt_id`+byKey+`) a
		WHERE r.id = ANY($1) ORDER BY r.id`, replanned([]any{ids})...)
	if err != nil {
		return nil, fmt.Errorf("reading results: %w", err)
	}
	return found, nil
}

// resultIDs selects results. Choosing them apart from reading them keeps the
// sort narrow, and leaves the planner no way to read a large sweep badly.
func (s *Store) resultIDs(ctx context.Context, f ResultFilter, page Page) ([]int64, error) {
	c := f.conditions()
	selection := c.oldestFirst("r.id", page)
	ids, err := queryColumn[int64](ctx, s.db,
		`SELECT r.id FROM results r JOIN jobs j ON j.id = r.job_id WHERE `+selection, replanned(c.args)...)
	if err != nil {
		return nil, fmt.Errorf("selecting results: %w", err)
	}
	return ids, nil
}

// Results lists whole results, the oldest first.
func (s *Store) Results(ctx context.Context, f ResultFilter, page Page) ([]job.Result, error) {
	ids, err := s.resultIDs(ctx, f, page)
	if err != nil {
		return nil, err
	}
	return s.resultsByID(ctx, ids, "r.latency", "r.metrics", "r.environment")
}

// headlineBatch is how many results are in memory at once.
const headlineBatch = 1000

// Headlines yields results without their metrics and environments, the oldest first, and ends at
// the first error. It reads them in batches, so a slow consumer holds no connection.
func (s *Store) Headlines(ctx context.Context, f ResultFilter) iter.Seq2[*job.Result, error] {
	return func(yield func(*job.Result, error) bool) {
		ids, err := s.resultIDs(ctx, f, Page{})
		if err != nil {
			yield(nil, err)
			return
		}
		for batch := range slices.Chunk(ids, headlineBatch) {
			found, err := s.resultsByID(ctx, batch)
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range found {
				if !yield(&found[i], nil) {
					return
				}
			}
		}
	}
}

// AllHeadlines returns all that Headlines yields.
func (s *Store) AllHeadlines(ctx context.Context, f ResultFilter) ([]job.Result, error) {
	var all []job.Result
	for r, err := range s.Headlines(ctx, f) {
		if err != nil {
			return nil, err
		}
		all = append(all, *r)
	}
	return all, nil
}

// Publish makes some results of a sweep official.
func (s *Store) Publish(ctx context.Context, id job.SweepID, results []int64, by string) error {
	err := exec(ctx, s.db, `
		WITH published AS (UPDATE results SET published = true WHERE id = ANY($2) AND NOT published RETURNING id)
		UPDATE sweeps SET published_by = $3, published_at = now() WHERE id = $1 AND EXISTS (SELECT FROM published)`,
		id, results, Clean(by))
	if err != nil {
		return fmt.Errorf("publishing %s: %w", id, err)
	}
	return nil
}
