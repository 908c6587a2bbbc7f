package store

import (
	"context"
	"fmt"
)

// VariedNames returns what the sweeps of the selected jobs vary, and whether any of them repeats its points.
func (s *Store) VariedNames(ctx context.Context, f JobFilter) (names []string, repeats bool, err error) {
	where, args := f.where()
	kinds, err := queryRows[struct {
		Names   []string
		Repeats bool
	}](ctx, s.db, `
		WITH kinds AS (
			SELECT DISTINCT variant, repeat FROM jobs j WHERE `+where+` AND (variant IS NOT NULL OR repeat > 0))
		SELECT array(SELECT DISTINCT jsonb_path_query(variant, '$[*].name') #>> '{}' FROM kinds ORDER BY 1) AS names,
			EXISTS (SELECT FROM kinds WHERE repeat > 0) AS repeats`, replanned(args)...)
	if err != nil {
		return nil, false, fmt.Errorf("reading what the sweeps vary: %w", err)
	}
	return kinds[0].Names, kinds[0].Repeats, nil
}
