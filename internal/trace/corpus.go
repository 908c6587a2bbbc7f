package trace

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Load reads a corpus: a .json file with one trace, a .jsonl file with one per
// line, either of them gzipped, or a directory of such files in name order.
func Load(ctx context.Context, path string) ([]*Trace, error) {
	files, err := corpusFiles(path)
	if err != nil {
		return nil, err
	}
	type slot struct {
		where string
		trace *Trace
	}
	var slots []*slot
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	parse := func(where string, data []byte) error {
		s := &slot{where: where}
		slots = append(slots, s)
		group.Go(func() (err error) {
			if s.trace, err = Parse(data); err != nil {
				return fmt.Errorf("%s: %w", where, err)
			}
			return nil
		})
		return context.Cause(groupCtx)
	}
	for _, file := range files {
		if err = eachRecording(file, parse); err != nil {
			break
		}
	}
	if parseErr := group.Wait(); parseErr != nil {
		return nil, parseErr
	} else if err != nil {
		return nil, err
	}

	var traces []*Trace
	seen := map[string]string{}
	for _, s := range slots {
		if first, ok := seen[s.trace.ID]; ok {
			return nil, fmt.Errorf("%s: trace %q: id: already used at %s", s.where, s.trace.ID, first)
		}
		seen[s.trace.ID], traces = s.where, append(traces, s.trace)
	}
	if len(traces) == 0 {
		return nil, fmt.Errorf("%s holds no traces; expected .json or .jsonl files, plain or gzipped", path)
	}
	return traces, nil
}

func extension(name string) string { return filepath.Ext(strings.TrimSuffix(name, ".gz")) }

func corpusFiles(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, e := range entries {
		switch name := e.Name(); {
		case strings.TrimSuffix(name, ".gz") == "traces.jsonl":
			// A Hugging Face dataset, whose other JSON files are not traces.
			return []string{filepath.Join(path, name)}, nil
		case !strings.HasPrefix(name, ".") && (extension(name) == ".json" || extension(name) == ".jsonl"):
			files = append(files, filepath.Join(path, name))
		}
	}
	return files, err
}

// eachRecording calls yield with the text of every trace in a file.
func eachRecording(path string, yield func(where string, data []byte) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var r io.Reader = f
	if strings.HasSuffix(path, ".gz") {
		if r, err = gzip.NewReader(f); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	scanner := bufio.NewScanner(r)
	scanner.Buffer(make([]byte, 1<<16), MaxTraceBytes)
	perLine := extension(path) == ".jsonl"
	if !perLine {
		scanner.Split(wholeFile)
	}
	for line := 1; scanner.Scan() && scanner.Err() == nil; line++ {
		where := path
		if perLine {
			where = fmt.Sprintf("%s:%d", path, line)
		}
		if !perLine || len(bytes.TrimSpace(scanner.Bytes())) > 0 {
			if err := yield(where, bytes.Clone(scanner.Bytes())); err != nil {
				return err
			}
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s: a trace is larger than the limit of 1 GiB", path)
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func wholeFile(data []byte, atEOF bool) (int, []byte, error) {
	if !atEOF {
		return 0, nil, nil
	}
	return len(data), data, bufio.ErrFinalToken
}
