package store

import "github.com/jackc/pgx/v5"

// This file has the hints to Postgres's planner. None changes what a query returns. Each is for a query
// that the benchmarks showed to need it, because the statistics are stale just after a large submission.

// byKey ends a lateral subquery that looks rows up by a key. It keeps the planner from merging the
// subquery into a join, for which it would scan the whole table.
const byKey = ` OFFSET 0`

// unindexed returns a text column in a form that no index can serve, so that the planner takes the index of
// another condition. An index of the rows in one state looks small to it, and can hold the whole queue.
func unindexed(column string) string { return column + ` || ''` }

// equalsInOrder returns that a column equals a value, written as a range. With an equality, the planner may drop
// the column from the ORDER BY and walk all rows by id. With a range, only the column's own index gives the order.
func equalsInOrder(column, value string) string {
	return column + ` BETWEEN ` + value + ` AND ` + value
}

// oneOf returns that a key is among those of a subquery. It has each key looked up, where IN
// would let the planner join the subquery to the key's whole index.
func oneOf(key, subquery string) string { return key + ` = ANY(ARRAY(` + subquery + `))` }

// replanned has a query planned anew for its arguments. Postgres otherwise
// settles on one plan for all arguments, which is bad for some of them where
// filters can be off, or a list can be short or long.
func replanned(args []any) []any { return append([]any{pgx.QueryExecModeCacheDescribe}, args...) }

// planByIndexes is for the transactions that run for every job, and read a few rows by their keys.
//
// Left to itself, Postgres plans some of their statements anew each time, which
// costs more than running them. It plans others once, while the tables are small
// enough to scan, and keeps scanning them as they grow.
// It may still join a whole index to a subquery, so such statements use oneOf and byKey.
func (tx *txn) planByIndexes() {
	tx.later(`SELECT set_config('plan_cache_mode', 'force_generic_plan', true),
		set_config('enable_seqscan', 'off', true)`)
}
