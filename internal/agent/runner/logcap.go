package runner

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"

	"gpusweep/internal/journal"
)

const (
	// logHead is how much of a log is written as it comes.
	logHead = journal.KeptAtEachEnd
	// logTail is how much of the rest is kept. It is in memory until the log is flushed.
	logTail = 8 << 20
	// longestLine bounds the search for a line's end. Cutting between lines keeps a secret whole, and so maskable.
	longestLine = 64 << 10
)

// A cappedLog keeps the start of a log, which has the launch, and its end, which has
// the crash. It only ever appends to dest, so dest can be shipped as it grows.
type cappedLog struct {
	dest       io.Writer
	head, tail int

	written int
	full    bool
	// held is the latest output since the head was full or the log was flushed.
	held []byte
	// dropped counts the bytes that came before held, and are lost.
	dropped int64
}

func newCappedLog(dest io.Writer) *cappedLog {
	return &cappedLog{dest: dest, head: logHead, tail: logTail}
}

func (l *cappedLog) Write(data []byte) (int, error) {
	rest, err := l.writeHead(data)
	l.held = append(l.held, rest...)
	if len(l.held) > 2*l.tail {
		l.drop(len(l.held) - l.tail)
	}
	return len(data), err
}

// writeHead writes what belongs to the head, which ends with the line that fills it, and returns the rest.
func (l *cappedLog) writeHead(data []byte) (rest []byte, err error) {
	if l.full {
		return data, nil
	}
	room := min(max(l.head-l.written, 0), len(data))
	end := min(l.head+longestLine-l.written, len(data))
	if newline := bytes.IndexByte(data[room:end], '\n'); newline >= 0 {
		end = room + newline + 1
		l.full = true
	}
	l.written += end
	l.full = l.full || l.written >= l.head+longestLine
	if _, err := l.dest.Write(data[:end]); err != nil || !l.full {
		return data[end:], err
	}
	_, err = fmt.Fprintf(l.dest, "\n%sthis log has reached %s; up to %s of its end follows when the attempt ends\n",
		logPrefix, humanize.IBytes(uint64(l.head)), humanize.IBytes(uint64(l.tail)))
	return data[end:], err
}

func (l *cappedLog) drop(n int) {
	l.dropped += int64(n)
	l.held = l.held[:copy(l.held, l.held[n:])]
}

// Flush writes the end of the log as it is now.
func (l *cappedLog) Flush() error {
	l.drop(max(len(l.held)-l.tail, 0))
	var note []byte
	if l.dropped > 0 {
		firstLine := l.held[:min(len(l.held), longestLine)]
		l.drop(bytes.IndexByte(firstLine, '\n') + 1)
		note = fmt.Appendf(nil, "\n%s%d bytes are left out here\n", logPrefix, l.dropped)
	}
	text := slices.Concat(note, l.held)
	l.held = nil
	l.dropped = 0
	if len(text) == 0 {
		return nil
	}
	_, err := l.dest.Write(text)
	return err
}
