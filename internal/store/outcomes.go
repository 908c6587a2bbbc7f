package store

import (
	"context"
	"fmt"
	"time"

	"gpusweep/internal/fleet"

	"gpusweep/internal/job"
)

// An AttemptBrief is the little of an attempt that a strip of them shows.
type AttemptBrief struct {
	Attempt job.AttemptID
	Node    string
	Job     job.ID
	State   job.AttemptState
	Class   string
}

// RecentAttempts returns the latest attempts of some nodes, the oldest first, without the runs of diagnoses.
func (s *Store) RecentAttempts(ctx context.Context, names []string, each int) ([]AttemptBrief, error) {
	found, err := queryRows[AttemptBrief](ctx, s.db, `
		SELECT attempt_id AS attempt, node, job_id AS job, state, class FROM unnest($1::text[]) n (name), LATERAL (
			SELECT * FROM loads l WHERE node = n.name AND state <> 'withdrawn' AND `+notExperiment+`
			ORDER BY seq DESC LIMIT $2) l
		ORDER BY seq`, names, each)
	if err != nil {
		return nil, fmt.Errorf("reading the nodes' recent attempts: %w", err)
	}
	return found, nil
}

// A NodeScore counts a node's passes, and the failures that count against it.
type NodeScore struct {
	Node           string
	Passed, Failed int
	// SecondsLost is how long those failures held the node.
	SecondsLost float64
}

// NodeScores scores each node that has ended an attempt within a period.
//
// A failure counts against its node if a verdict or the host's own evidence blames the node, or if
// the same job has passed on another try. Those of outages and of shared infrastructure never do.
func (s *Store) NodeScores(ctx context.Context, period time.Duration) ([]NodeScore, error) {
	found, err := queryRows[NodeScore](ctx, s.db, `
		SELECT node, count(*) FILTER (WHERE state = 'succeeded') AS passed,
			count(*) FILTER (WHERE state = 'failed') AS failed,
			coalesce(sum(extract(epoch FROM ended_at - created_at)) FILTER (WHERE state = 'failed'), 0) AS seconds_lost
		FROM loads l
		WHERE ended_at > $1 AND NOT void AND `+weighed+` AND (
			state = 'succeeded' OR blamed OR action IN ('quarantine', 'recheck')
			OR action <> 'back-off' AND (SELECT state FROM jobs WHERE id = l.job_id) = 'succeeded')
		GROUP BY node`, replanned([]any{time.Now().Add(-period)})...)
	if err != nil {
		return nil, fmt.Errorf("scoring the nodes: %w", err)
	}
	return found, nil
}

// An AttemptQuery selects a page of the attempts that Crashes counts.
type AttemptQuery struct {
	fleet.CrashFilter
	Arm string
	// State is passed or failed, or empty for both. The filter's class and fingerprint narrow only the failed.
	State         job.AttemptState
	Offset, Limit int
}

// CountedAttempts lists the attempts that a query selects, the latest first.
func (s *Store) CountedAttempts(ctx context.Context, q AttemptQuery) ([]job.Attempt, error) {
	from, args := crashSource(q.CrashFilter)
	latest := `
		SELECT l.seq ` + from + ` AND ` + notExperiment + ` AND ($9 = '' OR j.arm = $9)
			AND ($10 = '' OR l.state = $10) AND ($10 <> 'failed' OR ` + selectedFailure + `)
		ORDER BY l.seq DESC OFFSET $11 LIMIT $12`
	args = append(args, Clean(q.Arm), q.State, q.Offset, q.Limit)
	return attempts(ctx, s.db, `WHERE seq IN (`+latest+`) ORDER BY seq DESC`, replanned(args)...)
}

// FailureClasses lists the classes that failures have had.
func (s *Store) FailureClasses(ctx context.Context) ([]string, error) {
	classes, err := queryColumn[string](ctx, s.db,
		`SELECT DISTINCT class FROM loads WHERE state = 'failed' AND class <> '' ORDER BY class`)
	if err != nil {
		return nil, fmt.Errorf("listing the classes of failure: %w", err)
	}
	return classes, nil
}

// IsBlocked reports whether a job was failed by a verdict on its arm.
func (s *Store) IsBlocked(ctx context.Context, id job.ID) (bool, error) {
	found, err := queryColumn[bool](ctx, s.db, `SELECT blocked AND state = 'failed' FROM jobs WHERE id = $1`, id)
	blocked, err := onlyOne(found, err, "job", id)
	if err != nil {
		return false, err
	}
	return *blocked, nil
}

// PartlyPublished returns those of some sweeps that are published, and have accepted results that are not.
func (s *Store) PartlyPublished(ctx context.Context, sweeps []job.Sweep) ([]job.SweepID, error) {
	var published []int64
	for _, sweep := range sweeps {
		if sweep.PublishedAt != nil {
			published = append(published, int64(sweep.ID))
		}
	}
	ids, err := queryColumn[job.SweepID](ctx, s.db, `
		SELECT DISTINCT j.sweep_id FROM jobs j JOIN results r ON r.job_id = j.id
		WHERE j.sweep_id = ANY($1) AND r.accepted AND NOT r.published`, replanned([]any{published})...)
	if err != nil {
		return nil, fmt.Errorf("looking for unpublished results: %w", err)
	}
	return ids, nil
}

// JobsOfAttempt returns an attempt's job or, if it has a shared server, that of each of its loads.
func (s *Store) JobsOfAttempt(ctx context.Context, id job.AttemptID) ([]job.ID, error) {
	ids, err := queryColumn[job.ID](ctx, s.db,
		`SELECT job_id FROM loads WHERE attempt_id = $1 GROUP BY job_id ORDER BY min(seq)`, id)
	if err != nil {
		return nil, fmt.Errorf("listing the jobs of attempt %s: %w", id, err)
	}
	return ids, nil
}

// JobPage returns the Page with which Jobs passes over some of the jobs that a filter selects.
func (s *Store) JobPage(ctx context.Context, f JobFilter, offset, limit int) (Page, error) {
	page := Page{Limit: limit}
	where, args := f.where()
	passedOver := fmt.Sprintf(`SELECT j.id FROM jobs j WHERE %s ORDER BY j.id LIMIT $%d`, where, len(args)+1)
	err := s.db.QueryRow(ctx, `SELECT coalesce(max(id), 0) FROM (`+passedOver+`) j`, replanned(append(args, offset))...).Scan(&page.After)
	if err != nil {
		return Page{}, fmt.Errorf("finding a page of jobs: %w", err)
	}
	return page, nil
}
