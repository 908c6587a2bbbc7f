package store

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
)

const maxFiles = 400

var fileName = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// continues reports whether a chunk is the next of a file of some size. A gap
// may only come after the start of the file, which is kept.
func (c Chunk) continues(size int64) bool {
	if c.Gap == 0 {
		return c.Offset == size
	}
	isJournal := c.File == journal.Agent || c.File == journal.Runner
	return !isJournal && size >= journal.KeptAtEachEnd && c.Gap > 0 && c.Offset > size && c.Offset-c.Gap == size
}

// appendChunk stores a chunk if it continues its file, and returns the file's size. It needs the attempt to be locked.
func appendChunk(ctx context.Context, tx *txn, c Chunk) (size int64, taken bool, err error) {
	if !fileName.MatchString(c.File) {
		return 0, false, Conflict("a file's name is up to 128 letters, digits, dots, dashes and underscores")
	}
	var others int
	err = tx.QueryRow(ctx, `
		SELECT coalesce(max(size) FILTER (WHERE name = $2), 0), count(*) FILTER (WHERE name <> $2) FROM files
		WHERE attempt_id = $1`,
		c.Attempt, c.File).Scan(&size, &others)
	if err != nil {
		return 0, false, fmt.Errorf("reading the size of %s: %w", c.File, err)
	}
	if !c.continues(size) || len(c.Data) == 0 {
		return size, false, nil
	}
	if size == 0 && others >= maxFiles && c.File != journal.Agent {
		return 0, false, Conflict(fmt.Sprintf("an attempt may have %d files at most", maxFiles))
	}
	size = c.Offset + int64(len(c.Data))
	tx.later(`
		INSERT INTO files (attempt_id, name, size) VALUES ($1, $2, $3)
		ON CONFLICT (attempt_id, name) DO UPDATE SET size = excluded.size`,
		c.Attempt, c.File, size)
	tx.later(`INSERT INTO chunks (attempt_id, name, start, stop, data) VALUES ($1, $2, $3, $4, $5)`,
		c.Attempt, c.File, c.Offset, size, compressor.EncodeAll(c.Data, nil))
	if size > 2*journal.KeptAtEachEnd {
		tx.later(`DELETE FROM chunks WHERE attempt_id = $1 AND name = $2 AND stop > $3 AND start >= $3 AND stop <= $4`,
			c.Attempt, c.File, journal.KeptAtEachEnd, size-journal.KeptAtEachEnd)
	}
	return size, true, nil
}

// Files lists an attempt's files.
func (s *Store) Files(ctx context.Context, id job.AttemptID) ([]job.StoredFile, error) {
	return queryRows[job.StoredFile](ctx, s.db, `SELECT name, size FROM files WHERE attempt_id = $1 ORDER BY name`, id)
}

// CopyFile writes the bytes of a file from an offset up to its Size, with a
// note in place of any part that was dropped.
func (s *Store) CopyFile(ctx context.Context, w io.Writer, id job.AttemptID, f job.StoredFile, offset int64) error {
	type chunk struct {
		Start, Stop int64
		Data        []byte
	}
	for offset < f.Size {
		// In batches, so that a slow reader holds no connection.
		chunks, err := queryRows[chunk](ctx, s.db, `
			SELECT start, stop, data FROM chunks WHERE attempt_id = $1 AND name = $2 AND stop > $3 AND stop <= $4
			ORDER BY stop LIMIT 64`, id, f.Name, offset, f.Size)
		if err != nil || len(chunks) == 0 {
			return err
		}
		for _, c := range chunks {
			data, err := decompressor.DecodeAll(c.Data, nil)
			if err != nil {
				return err
			}
			s.Secrets.Mask(data) // before it is cut, since the offset may be in the middle of a secret
			if c.Start > offset {
				data = append(fmt.Appendf(nil, "\n[gpusweep: %d bytes are not kept]\n", c.Start-offset), data...)
			}
			if _, err := w.Write(data[max(offset-c.Start, 0):]); err != nil {
				return err
			}
			offset = c.Stop
		}
	}
	return nil
}

// PruneFiles deletes the files of some attempts that ended longer ago than a
// time, and reports how many files. Those behind a published result stay.
func (s *Store) PruneFiles(ctx context.Context, age time.Duration) (int64, error) {
	tag, err := s.db.Exec(ctx, `
		DELETE FROM files WHERE attempt_id IN (
			SELECT a.id FROM loads l JOIN attempts a ON a.id = l.attempt_id
			WHERE l.latest AND l.ended_at < now() - $1::interval AND NOT a.open
				AND EXISTS (SELECT FROM files WHERE attempt_id = a.id)
				AND NOT EXISTS (SELECT FROM results WHERE attempt_id = a.id AND published)
			LIMIT 100)`, age)
	return tag.RowsAffected(), err
}
