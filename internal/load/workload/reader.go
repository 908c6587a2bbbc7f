package workload

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// headBytes of a file are looked at to tell how it is laid out.
	headBytes = 256 << 10
	// sortWindow is how many rows out of place a row may be, and still be read in the order of its time.
	sortWindow = 4096
)

// A Reader reads a workload once through.
type Reader struct {
	Format Format
	// Timed says that the requests have recorded times.
	Timed bool
	// Path is the file that is read. For a corpus of AgentX's, it may be a directory.
	Path string

	file *os.File
	// readRow returns the requests of the next row, or io.EOF.
	readRow func() ([]Request, error)
	ahead   []Request
	atEnd   bool
	origin  float64
}

// Open opens a workload file, plain or gzipped. Given a directory, it opens the largest
// .json, .jsonl or .csv file below it that is in a known format.
func Open(path string) (*Reader, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return openDirectory(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &Reader{Path: path, file: file, origin: math.NaN()}
	if err := r.recognise(); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// Close closes the file.
func (r *Reader) Close() { r.file.Close() }

var errUnknownFormat = errors.New("it is not a workload of a known format; " + knownFormats)

func (r *Reader) recognise() error {
	text, err := decode(r.file)
	if err != nil {
		return err
	}
	head, err := text.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	content := bytes.TrimSpace(head)
	switch {
	case len(content) == 0:
		return errors.New("it is empty; " + knownFormats)
	case bytes.HasPrefix(head, []byte("PAR1")):
		return errors.New("it is a Parquet file, which must be saved as JSONL or CSV first; " + knownFormats)
	case bytes.ContainsRune(content, '\r') && !bytes.ContainsRune(content, '\n') && content[0] != '[':
		return errors.New("its lines end with a carriage return alone; save it with the line ends of Unix or Windows")
	case isAgentX(content):
		r.Format = AgentX
		r.readRow = func() ([]Request, error) { return nil, io.EOF }
		return nil
	}
	t, err := findTable(head)
	if err != nil {
		return err
	}
	if t != nil {
		return r.startTable(t, text)
	}
	return r.startJSON(jsonRows(content, text))
}

// decode undoes gzip and any byte order mark.
func decode(file io.Reader) (*bufio.Reader, error) {
	buffered := bufio.NewReaderSize(file, headBytes)
	var plain io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		plain = unzipped
	}
	return bufio.NewReaderSize(transform.NewReader(plain, unicode.BOMOverride(transform.Nop)), headBytes), nil
}

// Next returns the next request or row that is left out, and io.EOF after the last.
func (r *Reader) Next() (Request, error) {
	for !r.atEnd && (len(r.ahead) == 0 || r.Timed && len(r.ahead) < sortWindow) {
		requests, err := r.readRow()
		r.atEnd = errors.Is(err, io.EOF)
		if err != nil && !r.atEnd {
			return Request{}, fmt.Errorf("%s: %w", r.Path, err)
		}
		r.add(requests...)
	}
	if len(r.ahead) == 0 {
		return Request{}, io.EOF
	}
	next := r.ahead[0]
	r.ahead[0] = Request{}
	r.ahead = r.ahead[1:]
	if next.isRead() {
		if math.IsNaN(r.origin) {
			r.origin = next.At
		}
		next.At -= r.origin
	}
	return next, nil
}

// add puts requests among those read ahead, in order of time. A log is often written as its requests end.
func (r *Reader) add(requests ...Request) {
	for _, request := range requests {
		place := len(r.ahead)
		if place > 0 && !request.isRead() {
			request.At = r.ahead[place-1].At
		}
		for place > 0 && r.ahead[place-1].At > request.At {
			place--
		}
		r.ahead = slices.Insert(r.ahead, place, request)
	}
}
