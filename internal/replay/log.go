package replay

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"gpusweep/internal/journal"
	"gpusweep/internal/results"
)

// A requestLog is the only place where a run keeps its records, so that its memory does not grow as it goes.
type requestLog struct {
	file   *os.File
	buffer *bufio.Writer
	count  int
}

func createRequestLog(dir string) (*requestLog, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, journal.RequestsFile))
	return &requestLog{file: file, buffer: bufio.NewWriterSize(file, 32<<10)}, err
}

func (l *requestLog) add(r *results.Record) error {
	l.count++
	return json.NewEncoder(l.buffer).Encode(r)
}

// close reads the records back.
func (l *requestLog) close() ([]results.Record, error) {
	err := l.buffer.Flush()
	records, lines := make([]results.Record, l.count), json.NewDecoder(io.NewSectionReader(l.file, 0, math.MaxInt64))
	for i := 0; i < len(records) && err == nil; i++ {
		err = lines.Decode(&records[i])
	}
	if err = errors.Join(err, l.file.Close()); err != nil {
		return nil, fmt.Errorf("%s: %w", l.file.Name(), err)
	}
	return records, nil
}
