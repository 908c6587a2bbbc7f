package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"gpusweep/internal/tree"
)

// AddObjects stores those of the objects that are new.
func (s *Store) AddObjects(ctx context.Context, objects tree.Objects) error {
	// In one order, so that two uploads of the same objects cannot deadlock.
	hashes := slices.Sorted(maps.Keys(objects))
	sizes := make([]int, len(hashes))
	data := make([][]byte, len(hashes))
	for i, hash := range hashes {
		sizes[i] = len(objects[hash])
		data[i] = compressor.EncodeAll(objects[hash], nil)
	}
	err := exec(ctx, s.db, `
		INSERT INTO objects (hash, size, data) SELECT * FROM unnest($1::text[], $2::int[], $3::bytea[])
		ON CONFLICT DO NOTHING`, hashes, sizes, data)
	if err != nil {
		return fmt.Errorf("storing a tree's objects: %w", err)
	}
	return nil
}

// Objects returns those of the objects that are stored. It stops, in the order given, before their size passes a limit.
func (s *Store) Objects(ctx context.Context, hashes []tree.Hash, maxBytes int) (tree.Objects, error) {
	rows, err := queryColumn[[]byte](ctx, s.db, `
		SELECT data FROM (
			SELECT data, sum(size) OVER (ORDER BY position) AS total
			FROM unnest($1::text[]) WITH ORDINALITY wanted (hash, position) JOIN objects USING (hash)) found
		WHERE total <= $2`, hashes, maxBytes)
	if err != nil {
		return nil, fmt.Errorf("reading a tree's objects: %w", err)
	}
	objects := tree.Objects{}
	for _, compressed := range rows {
		data, err := decompressor.DecodeAll(compressed, nil)
		if err != nil {
			return nil, fmt.Errorf("decompressing an object: %w", err)
		}
		objects.Add(data)
	}
	return objects, nil
}

// AbsentObjects returns those of the objects that are not stored, and puts off the pruning of the others.
func (s *Store) AbsentObjects(ctx context.Context, hashes []tree.Hash) ([]tree.Hash, error) {
	return s.updateObjects(ctx, hashes, `used_at = now()`, `used_at < now() - interval '1 hour'`)
}

// KeepObjects exempts objects from pruning for good, and returns those that are not stored.
func (s *Store) KeepObjects(ctx context.Context, hashes []tree.Hash) ([]tree.Hash, error) {
	return s.updateObjects(ctx, hashes, `kept = true`, `true`)
}

// updateObjects looks for absent objects only after the update, which has waited for any pruning of them.
func (s *Store) updateObjects(ctx context.Context, hashes []tree.Hash, set, where string) ([]tree.Hash, error) {
	absent, err := transact(ctx, s, func(tx *txn) ([]tree.Hash, error) {
		tx.later(`UPDATE objects SET `+set+` WHERE hash = ANY($1) AND NOT kept AND `+where, hashes)
		return queryColumn[tree.Hash](ctx, tx, `
			SELECT hash FROM unnest($1::text[]) wanted (hash)
			WHERE NOT EXISTS (SELECT FROM objects WHERE hash = wanted.hash)`, hashes)
	})
	if err != nil {
		return nil, fmt.Errorf("looking for a tree's objects: %w", err)
	}
	return absent, nil
}

// PruneObjects deletes the objects that no sweep needs, and that no upload has needed for some time.
func (s *Store) PruneObjects(ctx context.Context, age time.Duration) error {
	err := exec(ctx, s.db, `DELETE FROM objects WHERE NOT kept AND used_at < now() - $1::interval`, age)
	if err != nil {
		return fmt.Errorf("pruning trees: %w", err)
	}
	return nil
}
