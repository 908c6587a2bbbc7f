package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

const (
	// isDue selects the jobs that wait only for a node.
	isDue = `state = 'queued' AND NOT waits AND NOT deferred AND (not_before IS NULL OR not_before <= now())`
	// queueOrder puts retries first, then high priorities, and then has sweeps take turns.
	queueOrder = `retry DESC, priority DESC, turn, id`
)

// QueuedRunners returns the runner labels that reach some of the nodes, and have queued jobs.
func (p *Pass) QueuedRunners(ctx context.Context, nodes []node.Node) ([]string, error) {
	return p.runnersWith(ctx, job.Queued, nodes)
}

// runnersWith returns the runner labels that reach some of the nodes and have
// jobs in a state, queued or succeeded. It hops from one label to the next in
// that state's index, so it reads one row for each, however many jobs there are.
func (p *Pass) runnersWith(ctx context.Context, state job.State, nodes []node.Node) ([]string, error) {
	runners, err := collect(ctx, p.tx, column[string], fmt.Sprintf(`
		WITH RECURSIVE r (name) AS (
			(SELECT runner FROM jobs WHERE state = '%[1]s' ORDER BY runner, traits LIMIT 1)
			UNION ALL
			SELECT (SELECT runner FROM jobs WHERE state = '%[1]s' AND runner > name ORDER BY runner, traits LIMIT 1)
			FROM r WHERE name IS NOT NULL)
		SELECT name FROM r WHERE name IS NOT NULL`, state))
	if err != nil {
		return nil, fmt.Errorf("listing the runners with %s jobs: %w", state, err)
	}
	return slices.DeleteFunc(runners, func(runner string) bool {
		return !slices.ContainsFunc(nodes, func(n node.Node) bool { return n.Serves(runner) })
	}), nil
}

// A Window is a part of the queue. Each pair of a runner and a set of traits is
// read apart, so a node that is out for one trait finds the work that it can do.
type Window struct {
	Runners []string
	Traits  []job.Traits
	// Depth is how many jobs to read of each pair.
	Depth int
	// Nodes are the idle ones. A job whose submitter allows none of them is left out.
	Nodes []string
	// Holds name the work of which only each arm's lowest concurrency is read, so that it cannot fill the window.
	Holds []health.Hold
}

// Queue returns the jobs in a window that wait only for a node, in the order in which they should start.
func (p *Pass) Queue(ctx context.Context, w Window) ([]*job.Demand, error) {
	var heldArms, heldImages []string
	for _, h := range w.Holds {
		if h.Kind == health.OfArm {
			heldArms = append(heldArms, h.Subject)
		} else {
			heldImages = append(heldImages, h.Subject)
		}
	}
	const isHeld = `coalesce(arm = ANY($5) OR image = ANY($6), false) AND purpose = 'work'`
	queue, err := demands(ctx, p.tx, `
		WHERE j.id = ANY(ARRAY(
			SELECT next.id FROM unnest($1::text[]) r (runner), unnest($2::text[]) t (traits), LATERAL (
				SELECT id FROM jobs WHERE `+isDue+` AND runner = r.runner AND traits = t.traits AND NOT (`+isHeld+`)
					AND NOT (`+awaitsItsServer("jobs")+`)
					AND coalesce(placement -> 'only' ?| $4, true) AND NOT coalesce(placement -> 'except' ?& $4, false)
				ORDER BY `+queueOrder+` LIMIT $3) next
			UNION ALL (
				SELECT DISTINCT ON (arm) id FROM jobs
				WHERE ($5::text[] IS NOT NULL OR $6::text[] IS NOT NULL) AND `+isDue+` AND runner = ANY($1) AND `+isHeld+`
				ORDER BY arm, conc, id DESC)))
		ORDER BY `+queueOrder, w.Runners, traitNames(w.Traits), w.Depth, w.Nodes, heldArms, heldImages)
	if err != nil {
		return nil, fmt.Errorf("reading the queue: %w", err)
	}
	return queue, nil
}

// QueueForLabels returns the head of the queue for hosts that have some labels,
// or that are known nodes of the pool. It is for hosts that are not there yet.
func (p *Pass) QueueForLabels(ctx context.Context, labels []string, depth int) ([]*job.Demand, error) {
	queue, err := demands(ctx, p.tx, `
		WHERE `+isDue+` AND runner = ANY($1::text[] || array(SELECT name FROM nodes WHERE pool = $2))
			AND NOT (`+awaitsItsServer("j")+`)
		ORDER BY `+queueOrder+` LIMIT $3`, labels, p.Pool.Name, depth)
	if err != nil {
		return nil, fmt.Errorf("reading the queue: %w", err)
	}
	return queue, nil
}

// nodesOfRepeats lists where the other repeats of a job j have run or are running.
// Jobs that share a server move together, so any of theirs counts.
const nodesOfRepeats = `CASE WHEN j.repeat > 0 THEN array(
	SELECT node FROM (
		SELECT DISTINCT other.repeat, a.node FROM jobs other JOIN attempts a ON a.job_id = other.id AND a.purpose = other.purpose
		WHERE other.arm = j.arm AND other.state IN ('running', 'succeeded') AND other.sweep_id = j.sweep_id AND other.repeat <> j.repeat
			AND (other.conc = j.conc OR j.server <> '') AND a.state || '' IN ('assigned', 'running', 'succeeded')) used) END`

// demands runs the rest of a query on jobs j. Of their attempts, it reads only where and when they failed.
func demands(ctx context.Context, q querier, rest string, args ...any) ([]*job.Demand, error) {
	type row struct {
		job             job.Job
		loads, failures int
		failedOn        []string
		suspects        [][]string
		failedAt        *time.Time
		repeatsOn       []string
	}
	fields := func(r *row) []any {
		return append(jobFields(&r.job), &r.repeatsOn, &r.loads, &r.failures, &r.failedOn, &r.failedAt, &r.suspects)
	}
	rows, err := collect(ctx, q, fields, `
		SELECT `+jobColumns+`, `+nodesOfRepeats+`,
			CASE WHEN j.server = '' THEN 1 ELSE (
				SELECT count(*) FROM jobs WHERE sweep_id = j.sweep_id AND server = j.server AND server <> '' AND state || '' = 'queued') END,
			tries, failed_on, failed_at,
			CASE WHEN unnamed IS NOT NULL THEN (
				SELECT json_agg(array(SELECT node FROM attempts WHERE gang = u.gang AND part_of IS NULL) ORDER BY u.gang)
				FROM unnest(unnamed) u (gang)) END
		FROM jobs j LEFT JOIN LATERAL (
			SELECT count(*) FILTER (WHERE NOT a.follows) AS tries, max(a.ended_at) AS failed_at,
				array_agg(a.node ORDER BY a.seq) FILTER (WHERE a.share = 1) AS failed_on,
				array_agg(a.gang) FILTER (WHERE a.share < 1 AND NOT a.follows) AS unnamed
			FROM attempts a
			WHERE a.job_id = j.id AND a.state IS NOT DISTINCT FROM 'failed' AND NOT a.void AND a.purpose = j.purpose) failures ON true `+rest, args...)
	if err != nil {
		return nil, err
	}
	list := make([]*job.Demand, len(rows))
	for i, r := range rows {
		d := r.job.Demand()
		d.Loads = r.loads
		d.RepeatsOn = r.repeatsOn
		if r.failedAt != nil {
			d.Failures = r.failures
			d.FailedOn = r.failedOn
			d.FailedAt = *r.failedAt
			d.NoteSuspects(r.suspects)
		}
		list[i] = d
	}
	return list, nil
}

// traitNames returns sets of traits as they are stored.
func traitNames(sets []job.Traits) []string {
	names := make([]string, len(sets))
	for i, set := range sets {
		names[i] = set.String()
	}
	return names
}

// An Assignment is a job to start on an idle node.
type Assignment struct {
	Node    string
	Job     job.ID
	Purpose job.Purpose
	// Server, if set, lets the attempt go on to the other jobs that share the job's server.
	Server string
	// Due is when the attempt is expected to free its node.
	Due time.Time
}

// Assign opens attempts, except where a cancel or another pool has got to the job first.
func (p *Pass) Assign(ctx context.Context, assignments []Assignment) ([]Notice, error) {
	if len(assignments) == 0 {
		return nil, nil
	}
	var jobs, started []int64
	var nodes, servers []string
	var dues []time.Time
	var purposes []job.Purpose
	for _, a := range assignments {
		jobs = append(jobs, int64(a.Job))
		nodes = append(nodes, a.Node)
		purposes = append(purposes, a.Purpose)
		servers = append(servers, a.Server)
		dues = append(dues, a.Due)
		if a.Purpose != job.Probe && a.Purpose != job.Reference { // those only borrow a job that has passed
			started = append(started, int64(a.Job))
		}
	}
	notices, err := collect(ctx, p.tx, noticeFields, `
		WITH started AS (`+moveJobs(job.Start, `id = ANY($5)`, `reason = ''`)+` RETURNING id)
		INSERT INTO attempts (job_id, node, purpose, serves, due, created_at)
		SELECT a.*, $4 FROM unnest($1::bigint[], $2::text[], $3::text[], $6::text[], $7::timestamptz[]) a (id, name, purpose)
		WHERE id IN (SELECT id FROM started) OR purpose IN ('probe', 'reference')
		RETURNING node, id`, jobs, nodes, purposes, p.Now, started, servers, dues)
	if err != nil {
		return nil, fmt.Errorf("opening attempts: %w", err)
	}
	return notices, nil
}

// QueuedKinds returns the distinct requirements of the selected jobs that are queued. Of each, only
// Runner, Placement, and Needs without its inputs are set.
func (s *Store) QueuedKinds(ctx context.Context, f JobFilter) ([]job.Demand, error) {
	where, args := f.where()
	kinds, err := collect(ctx, s.db, func(d *job.Demand) []any { return []any{&d.Runner, &d.Needs, &d.Placement} }, `
		SELECT DISTINCT runner, needs - 'inputs', placement
		FROM (SELECT DISTINCT runner, needs, placement FROM jobs j WHERE `+where+` AND j.state = 'queued') kinds`, args...)
	if err != nil {
		return nil, fmt.Errorf("reading what queued jobs need: %w", err)
	}
	return kinds, nil
}

// FailQueued fails the queued jobs of a kind that QueuedKinds returned.
func (s *Store) FailQueued(ctx context.Context, kind *job.Demand, reason string) error {
	const ofKind = `id IN (
		SELECT id FROM jobs WHERE state = 'queued' AND runner = $1 AND needs - 'inputs' = $2 AND placement = $3 FOR NO KEY UPDATE SKIP LOCKED)`
	if err := exec(ctx, s.db, moveJobs(job.Refuse, ofKind, `reason = $4`), kind.Runner, kind.Needs, kind.Placement, reason); err != nil {
		return fmt.Errorf("failing jobs that no node can hold: %w", err)
	}
	return nil
}
