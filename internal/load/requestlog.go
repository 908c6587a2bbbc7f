package load

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"gpusweep/internal/journal"
	"gpusweep/internal/measure"
)

// A requestLog is a run's journal.RequestsFile. A replay keeps its records
// nowhere else, so that its memory does not grow as it goes.
type requestLog struct {
	file *os.File

	mu     sync.Mutex
	buffer *bufio.Writer
	count  int
}

func createRequestLog(dir string) (*requestLog, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	// An earlier run's result must not pass for this one's.
	if err := os.Remove(filepath.Join(dir, journal.ResultFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, journal.RequestsFile))
	if err != nil {
		return nil, err
	}
	return &requestLog{file: file, buffer: bufio.NewWriterSize(file, 32<<10)}, nil
}

func (l *requestLog) add(r *measure.Record) error {
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count++
	_, err = l.buffer.Write(append(line, '\n'))
	return err
}

func (l *requestLog) close() error { return errors.Join(l.buffer.Flush(), l.file.Close()) }

// read returns the records of a log that has been closed.
func (l *requestLog) read() ([]measure.Record, error) {
	file, err := os.Open(l.file.Name())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	records := make([]measure.Record, l.count)
	lines := json.NewDecoder(file)
	for i := range records {
		if err := lines.Decode(&records[i]); err != nil {
			return nil, fmt.Errorf("reading back %s: %w", file.Name(), err)
		}
	}
	return records, nil
}
