package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
)

// HeadlinesByID reads some results without their metrics and environments, the oldest first.
func (s *Store) HeadlinesByID(ctx context.Context, ids []int64) ([]job.Result, error) {
	found, err := collect(ctx, s.db, headlineFields, `SELECT `+headlineColumns+resultsWithIDs, replanned([]any{ids})...)
	if err != nil {
		return nil, fmt.Errorf("reading results: %w", err)
	}
	return found, nil
}

// UnfiledResults lists the latest results that are in no series yet.
func (s *Store) UnfiledResults(ctx context.Context, limit int) ([]job.Result, error) {
	ids, err := collect(ctx, s.db, column[int64], `
		SELECT id FROM results WHERE series = 0 ORDER BY created_at DESC, id DESC LIMIT $1`, replanned([]any{limit})...)
	if err != nil {
		return nil, fmt.Errorf("looking for results without a series: %w", err)
	}
	if len(ids) == 0 {
		return nil, nil
	}
	return s.HeadlinesByID(ctx, ids)
}

// FileResults puts results, given by their ids, into their series. It leaves out those that
// another transaction holds, so that it can never deadlock with a publication.
func (s *Store) FileResults(ctx context.Context, seriesByResult map[int64]job.Series) error {
	var ids []int64
	var keys []string
	distinct := map[string]job.Series{}
	for id, series := range seriesByResult {
		ids = append(ids, id)
		keys = append(keys, series.Key)
		distinct[series.Key] = series
	}
	err := s.inTransaction(ctx, func(tx *txn) error {
		tx.planByIndexes()
		for _, key := range slices.Sorted(maps.Keys(distinct)) { // two orchestrators insert in the same order
			series := distinct[key]
			tx.later(`
				INSERT INTO series (key, config, model, gpu, framework, marks)
				SELECT $1, $2, $3, $4, $5, $6 WHERE NOT EXISTS (SELECT FROM series WHERE key = $1) ON CONFLICT DO NOTHING`,
				key, series.Config, series.Model, series.GPU, series.Framework, series.Marks)
		}
		tx.later(`
			UPDATE results r SET series = (SELECT id FROM series WHERE key = ($2::text[])[array_position($1::bigint[], r.id)])
			FROM `+withoutFlush+`
			WHERE r.id = ANY(ARRAY(SELECT id FROM results WHERE id = ANY($1) FOR NO KEY UPDATE SKIP LOCKED))`, ids, keys)
		return nil
	})
	if err != nil {
		return fmt.Errorf("filing results under their series: %w", err)
	}
	return nil
}

// UnfiledSince reports whether a result that is older than an age is in no series yet, as after an upgrade.
func (s *Store) UnfiledSince(ctx context.Context, age time.Duration) (found bool, err error) {
	err = s.db.QueryRow(ctx, `
		SELECT coalesce(min(created_at) < now() - $1::interval, false) FROM results WHERE series = 0`, age).Scan(&found)
	if err != nil {
		return false, fmt.Errorf("looking for results without a series: %w", err)
	}
	return found, nil
}

// SeriesKinds lists the distinct series, apart from their keys. It is what there is to filter by.
func (s *Store) SeriesKinds(ctx context.Context) ([]job.Series, error) {
	fields := func(k *job.Series) []any { return []any{&k.Config, &k.Model, &k.GPU, &k.Framework, &k.Marks} }
	kinds, err := collect(ctx, s.db, fields, `SELECT DISTINCT config, model, gpu, framework, marks FROM series`)
	if err != nil {
		return nil, fmt.Errorf("reading the kinds of series: %w", err)
	}
	return kinds, nil
}

// matchSeries adds the part of a filter that a series s can answer, which is all but the image.
func (c *conditions) matchSeries(f api.PointFilter) {
	c.match("s.config", f.Config)
	c.match("s.model", f.Model)
	c.match("s.gpu", f.GPU)
	c.match("s.framework", f.Framework)
}

// narrowBySeries lets an index find the results r that may pass a filter: those of its series, and those not yet filed.
func (c *conditions) narrowBySeries(f api.PointFilter) {
	ofSeries := conditions{args: c.args}
	ofSeries.matchSeries(f)
	if len(ofSeries.terms) == 0 {
		return
	}
	c.args = ofSeries.args
	c.add("r.series = ANY(ARRAY(SELECT s.id FROM series s WHERE " + ofSeries.take() + ") || 0::bigint)")
}

// A SeriesFilter selects series, and those of their accepted results that count.
type SeriesFilter struct {
	api.PointFilter
	// Marks are exactly those of the series, so empty selects the results that have none.
	Marks string
	// Published leaves out the results that have not been published.
	Published bool
	// Days leaves out the results that are older, unless it is 0.
	Days int
}

// A SeriesHead names the latest result of a series.
type SeriesHead struct {
	Series int64
	Model  string
	Result int64
}

// SeriesHeads finds the latest result of each series, and lists them the latest first.
// It reads one index entry for each series, however long that is.
func (s *Store) SeriesHeads(ctx context.Context, f SeriesFilter) ([]SeriesHead, error) {
	var c conditions
	c.matchSeries(f.PointFilter)
	c.add("s.marks = " + c.bind(Clean(f.Marks)))
	ofSeries := c.take()

	c.add("r.series = s.id AND r.series <> 0 AND r.accepted")
	c.match("r.point ->> 'image'", f.Image)
	if f.Published {
		c.add("r.published")
	}
	if f.Days > 0 {
		c.add("r.created_at > now() - make_interval(days => " + c.bind(f.Days) + ")")
	}
	ofResults := c.take()

	fields := func(h *SeriesHead) []any { return []any{&h.Series, &h.Model, &h.Result} }
	heads, err := collect(ctx, s.db, fields, `
		SELECT s.id, s.model, latest.id FROM series s, LATERAL (
			SELECT r.id, r.created_at FROM results r WHERE `+ofResults+` ORDER BY r.created_at DESC, r.id DESC LIMIT 1) latest
		WHERE `+ofSeries+` ORDER BY latest.created_at DESC, s.id`, replanned(c.args)...)
	if err != nil {
		return nil, fmt.Errorf("finding the latest results: %w", err)
	}
	return heads, nil
}

// SeriesResults reads the accepted results of a series without their metrics, skipping some of the latest.
func (s *Store) SeriesResults(ctx context.Context, series int64, skip, limit int) ([]job.Result, error) {
	ids, err := collect(ctx, s.db, column[int64], `
		SELECT id FROM results WHERE series = $1 AND series <> 0 AND accepted
		ORDER BY created_at DESC, id DESC OFFSET $2 LIMIT $3`, series, skip, limit)
	if err != nil {
		return nil, fmt.Errorf("selecting the results of series %d: %w", series, err)
	}
	fields := func(r *job.Result) []any { return append(headlineFields(r), &r.Environment) }
	found, err := collect(ctx, s.db, fields, `SELECT `+headlineColumns+`, r.environment`+resultsWithIDs, replanned([]any{ids})...)
	if err != nil {
		return nil, fmt.Errorf("reading the results of series %d: %w", series, err)
	}
	return found, nil
}

// LatestPublished reads the latest published result of each of some series, given by their keys, apart from those of one sweep.
func (s *Store) LatestPublished(ctx context.Context, keys []string, except job.SweepID) ([]job.Result, error) {
	ids, err := collect(ctx, s.db, column[int64], `
		SELECT latest.id FROM series s, LATERAL (
			SELECT r.id FROM results r WHERE r.series = s.id AND r.published AND (SELECT sweep_id FROM jobs WHERE id = r.job_id) <> $2
			ORDER BY r.created_at DESC, r.id DESC LIMIT 1) latest
		WHERE s.key = ANY($1)`, replanned([]any{keys, except})...)
	if err != nil {
		return nil, fmt.Errorf("finding the published results: %w", err)
	}
	return s.HeadlinesByID(ctx, ids)
}
