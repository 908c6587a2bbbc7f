package trace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// A Corpus is traces that are being read, in order, in the background. A
// replay can start as soon as it has one for each lane.
type Corpus struct {
	mu     sync.Mutex
	grown  sync.Cond
	traces []*Trace
	done   bool
	err    error
}

// Open starts reading a corpus: a .json file with one trace, a .jsonl file with
// one per line, either of them gzipped, or a directory of such files in name
// order. With maxContext, it leaves out the traces that need more tokens.
func Open(ctx context.Context, path string, maxContext int) *Corpus {
	c := new(Corpus)
	c.grown.L = &c.mu
	go func() {
		all := 0
		err := read(ctx, path, parse, func(t *Trace) {
			if all++; maxContext == 0 || t.PeakContext <= maxContext {
				c.mu.Lock()
				c.traces = append(c.traces, t)
				c.mu.Unlock()
				c.grown.Broadcast()
			}
		})
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.done, c.err = true, err; err == nil && len(c.traces) == 0 {
			c.err = fmt.Errorf("none of the %d traces fits a context of %d tokens", all, maxContext)
		}
		c.grown.Broadcast()
	}()
	return c
}

// First waits for n traces, or for the last, and returns all that have been read.
func (c *Corpus) First(n int) ([]*Trace, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.traces) < n && !c.done {
		c.grown.Wait()
	}
	return c.traces, c.err
}

// All waits for the whole corpus.
func (c *Corpus) All() ([]*Trace, error) { return c.First(math.MaxInt) }

// Load reads a whole corpus, with each trace's checksum.
func Load(ctx context.Context, path string) (traces []*Trace, err error) {
	if err := read(ctx, path, Parse, func(t *Trace) { traces = append(traces, t) }); err != nil {
		return nil, err
	}
	return traces, nil
}

// A parsing is one trace on its way from text.
type parsing struct {
	where string
	text  []byte
	trace *Trace
	err   error
	done  chan struct{}
}

// read parses a few traces at a time, and yields them in order.
func read(ctx context.Context, path string, parse func([]byte) (*Trace, error), yield func(*Trace)) error {
	files, err := corpusFiles(path)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The buffers go round, which bounds both the memory and the work in progress.
	ahead := min(runtime.GOMAXPROCS(0), 6) + 1
	queue, buffers := make(chan *parsing, ahead), make(chan []byte, ahead)
	for range ahead {
		buffers <- nil
	}
	var readErr error
	go func() {
		defer close(queue)
		for i := 0; i < len(files) && readErr == nil; i++ {
			readErr = eachRecording(ctx, files[i], buffers, func(where string, text []byte) {
				p := &parsing{where: where, text: text, done: make(chan struct{})}
				queue <- p
				go func() { p.trace, p.err = parse(text); close(p.done) }()
			})
		}
	}()
	seen := map[string]string{}
	for p := range queue {
		if <-p.done; p.err != nil {
			return fmt.Errorf("%s: %w", p.where, p.err)
		}
		if first, ok := seen[p.trace.ID]; ok {
			return fmt.Errorf("%s: trace %q: id: already used at %s", p.where, p.trace.ID, first)
		}
		seen[p.trace.ID] = p.where
		buffers <- p.text
		yield(p.trace)
	}
	if readErr == nil && len(seen) == 0 {
		return fmt.Errorf("%s holds no traces; expected .json or .jsonl files, plain or gzipped", path)
	}
	return readErr
}

func extension(name string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
}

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

// eachRecording calls yield with the text of every trace in a file, each in one of the buffers.
func eachRecording(ctx context.Context, path string, buffers chan []byte, yield func(where string, text []byte)) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	r := bufio.NewReaderSize(f, 256<<10)
	if strings.EqualFold(filepath.Ext(path), ".gz") {
		plain, err := gzip.NewReader(r)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		r = bufio.NewReaderSize(plain, 256<<10)
	}
	perLine := extension(path) == ".jsonl"
	for line, last := 1, false; !last; line++ {
		var text []byte
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case text = <-buffers:
		}
		text, err = readRecording(r, text[:0], perLine)
		switch last = errors.Is(err, io.EOF); {
		case err != nil && !last:
			return fmt.Errorf("%s: %w", path, err)
		case !perLine:
			yield(path, text)
		case len(bytes.TrimSpace(text)) > 0:
			yield(fmt.Sprintf("%s:%d", path, line), text)
		default:
			buffers <- text
		}
	}
	return nil
}

// readRecording appends one line, or else the rest of the file.
func readRecording(r *bufio.Reader, text []byte, oneLine bool) ([]byte, error) {
	for {
		part, err := r.ReadSlice('\n')
		switch text = append(text, part...); {
		case len(text) > MaxTraceBytes:
			return nil, errors.New("a trace is larger than the limit of 1 GiB")
		case err == nil && oneLine:
			return bytes.TrimRight(text, "\r\n"), nil
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return text, err
		}
	}
}
