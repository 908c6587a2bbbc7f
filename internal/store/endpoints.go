package store

import (
	"context"
	"fmt"
	"slices"
)

// holdsEndpoint holds for an open attempt a, with its latest load l, that may be loading an endpoint.
// A silent node's runner can carry on, so its attempt keeps the endpoint until it is due to end.
const holdsEndpoint = `l.job_endpoint <> '' AND (a.due > now() OR (SELECT online FROM nodes WHERE name = a.node))`

// loadedEndpoints selects the endpoints that are held, in any pool.
const loadedEndpoints = `SELECT l.job_endpoint FROM attempts a` + withLatestLoad + `WHERE a.open AND ` + holdsEndpoint

// awaitsItsEndpoint returns the condition on some jobs that another attempt holds a job's endpoint.
func awaitsItsEndpoint(jobs string) string {
	return jobs + `.needs ? 'endpoint' AND ` + oneOf(jobs+`.needs ->> 'endpoint'`, loadedEndpoints)
}

// withFreeEndpoints leaves out the assignments whose endpoints another pool has taken since the queue was read.
// No other pass can take one until this one has ended.
func (p *Pass) withFreeEndpoints(ctx context.Context, assignments []Assignment) ([]Assignment, error) {
	if !slices.ContainsFunc(assignments, func(a Assignment) bool { return a.Endpoint != "" }) {
		return assignments, nil
	}
	p.tx.later(`SELECT pg_advisory_xact_lock(hashtextextended('gpusweep endpoints', 0))`)
	loaded, err := queryColumn[string](ctx, p.tx, loadedEndpoints)
	if err != nil {
		return nil, fmt.Errorf("listing the endpoints that are under load: %w", err)
	}
	isTaken := func(a Assignment) bool { return slices.Contains(loaded, a.Endpoint) }
	return slices.DeleteFunc(slices.Clone(assignments), isTaken), nil
}
