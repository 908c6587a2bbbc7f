package trace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
)

const readBufferSize = 256 << 10

// extension returns a file's extension in lower case, apart from any .gz.
func extension(name string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
}

// corpusFiles lists the files of a corpus, which is one file or a directory.
func corpusFiles(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, e := range entries {
		name := e.Name()
		if strings.TrimSuffix(name, ".gz") == "traces.jsonl" {
			// This is a Hugging Face dataset, whose other JSON files are not traces.
			return []string{filepath.Join(path, name)}, nil
		}
		isJSON := extension(name) == ".json" || extension(name) == ".jsonl"
		if isJSON && !strings.HasPrefix(name, ".") {
			files = append(files, filepath.Join(path, name))
		}
	}
	return files, nil
}

// eachRecording calls yield with the text of every trace in a file, each in one of the buffers.
func eachRecording(ctx context.Context, path string, buffers chan []byte, yield func(where string, text []byte)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	r := bufio.NewReaderSize(file, readBufferSize)
	if strings.EqualFold(filepath.Ext(path), ".gz") {
		plain, err := gzip.NewReader(r)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		r = bufio.NewReaderSize(plain, readBufferSize)
	}
	perLine := extension(path) == ".jsonl"
	for line := 1; ; line++ {
		var buffer []byte
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case buffer = <-buffers:
		}
		text, err := readRecording(r, buffer[:0], perLine)
		atEnd := errors.Is(err, io.EOF)
		switch {
		case err != nil && !atEnd:
			return fmt.Errorf("%s: %w", path, err)
		case !perLine:
			yield(path, text)
		case len(bytes.TrimSpace(text)) > 0:
			yield(fmt.Sprintf("%s:%d", path, line), text)
		default:
			buffers <- text
		}
		if atEnd {
			return nil
		}
	}
}

// readRecording appends one line, or else the rest of the file. It returns io.EOF with the last text.
func readRecording(r *bufio.Reader, text []byte, oneLine bool) ([]byte, error) {
	for {
		part, err := r.ReadSlice('\n')
		text = append(text, part...)
		switch {
		case len(text) > MaxTraceBytes:
			return nil, errors.New("a trace is larger than the limit of 1 GiB")
		case err == nil && oneLine:
			return bytes.TrimRight(text, "\r\n"), nil
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return text, err
		}
	}
}
