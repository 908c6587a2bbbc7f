package failure

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	// A longer line is read in pieces, so memory stays constant.
	bufferSize = 64 << 10

	// An excerpt has this many lines on each side of the deciding one, each cut to maxExcerptLine bytes.
	linesBefore    = 12
	linesAfter     = 6
	maxExcerptLine = 600

	// frameReach is how far below a frame its source and its exception can be: Python adds a line of carets,
	// and another process may get a line in.
	frameReach = 4
	// sourceIndent is how far Python indents the source in a traceback.
	sourceIndent = 4
)

// unnamedException stands for the last line of a traceback, whatever the exception is called.
var unnamedException = &signature{Class: Unknown, Rank: exception}

// A scan is the state of reading one log.
type scan struct {
	catalog  *Catalog
	name     string
	number   int // of the current line, from 1
	suspects suspects
	repeats  repeats

	quoting   bool // the rest of the current line is a user's text
	lastFrame int  // the number of the latest line that was a frame of a traceback
	panicText int  // the number of the line that gives the reason for the latest panic

	recent [linesBefore + 1][]byte // a ring of the latest pieces
	pieces int                     // how many have been read

	// These are buffers, kept so that an ordinary line allocates nothing.
	lower      []byte
	phrases    []*phrase
	candidates []int
}

func (c *Catalog) scan(name string, log io.Reader) (*scan, error) {
	s := &scan{catalog: c, name: name, number: 1}
	reader := bufio.NewReaderSize(log, bufferSize)
	for {
		piece, err := reader.ReadSlice('\n')
		if len(piece) > 0 {
			s.remember(piece)
			s.read(piece)
		}
		switch {
		case err == nil:
			s.number++
			s.quoting = false
		case errors.Is(err, io.EOF):
			return s, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}

// remember keeps a piece for the excerpts of the suspects above it and below it.
func (s *scan) remember(piece []byte) {
	slot := &s.recent[s.pieces%len(s.recent)]
	*slot = append((*slot)[:0], piece[:min(len(piece), maxExcerptLine)]...)
	s.pieces++
	if s.number > s.suspects.latestLine+linesAfter {
		return
	}
	for _, found := range s.suspects.byRank {
		if found == nil || len(found.context) >= len(s.recent)+linesAfter {
			continue
		}
		if found.line < s.number && s.number <= found.line+linesAfter {
			found.context = append(found.context, printable(piece))
		}
	}
}

// context returns the latest lines.
func (s *scan) context() []string {
	var lines []string
	for i := max(s.pieces-len(s.recent), 0); i < s.pieces; i++ {
		lines = append(lines, printable(s.recent[i%len(s.recent)]))
	}
	return lines
}

// read takes in a line, or a piece of a long one.
func (s *scan) read(piece []byte) {
	if s.quoting {
		return
	}
	s.lower = lowerASCII(s.lower, piece)
	s.phrases = s.catalog.index.find(s.phrases[:0], s.lower)
	s.candidates = s.candidates[:0]
	harmless := false
	for _, p := range s.phrases {
		switch p.marker {
		case 0:
			s.candidates = append(s.candidates, p.signature)
		case harmlessMarker:
			harmless = true
		default:
			s.mark(p.marker, piece)
		}
	}

	switch {
	case harmless:
	case s.couldMatter():
		s.weigh(piece)
	case len(s.phrases) == 0 && s.suspects.awaitProgress():
		s.suspects.noteOrdinaryLine(parseLine(piece).isProgress())
	}
}

func (s *scan) mark(m marker, piece []byte) {
	switch m {
	case quoteMarker:
		s.quoting = true
	case readyMarker:
		s.suspects.noteReady(processOf(piece))
	case servedMarker:
		s.suspects.noteServed(piece)
	case shutdownMarker:
		s.suspects.noteShutdown()
	case tracebackMarker:
		s.suspects.noteTraceback(s.number, piece)
	case frameMarker:
		s.lastFrame = s.number
	case panicMarker:
		if bytes.HasSuffix(bytes.TrimSpace(piece), []byte(":")) {
			s.panicText = s.number + 1
		}
	case chainMarker:
		s.suspects.noteChain()
	}
}

func (s *scan) belowFrame() bool {
	return s.lastFrame > 0 && s.lastFrame < s.number && s.number <= s.lastFrame+frameReach
}

// couldMatter reports whether the line is worth parsing, which costs a hundred times more than finding its phrases.
func (s *scan) couldMatter() bool {
	mayBeException := s.belowFrame() || s.number == s.panicText
	if mayBeException && s.suspects.wants(unnamedException) {
		return true
	}
	wanted := slices.ContainsFunc(s.candidates, func(i int) bool { return s.suspects.wants(s.catalog.signatures[i]) })
	if !wanted {
		return false
	}
	isKernelLine := slices.ContainsFunc(s.candidates, func(i int) bool { return s.catalog.signatures[i].Rank == hardware })
	if isKernelLine {
		return true // its numbers are what matters
	}
	sig, isRepeat := s.repeats.lookUp(s.lower)
	return !isRepeat || sig != nil && s.suspects.wants(sig)
}

// weigh files the line as a suspect if a signature fits it.
func (s *scan) weigh(piece []byte) {
	l := parseLine(piece)
	if sourceCode.Match(l.message) || s.belowFrame() && l.indent >= sourceIndent {
		s.repeats.note(s.lower, nil)
		return
	}
	sig := s.firstFit(l)
	s.repeats.note(s.lower, sig)
	endsTraceback := s.belowFrame() && !l.isCalm() && exceptionName.Match(l.message)
	if endsTraceback || s.number == s.panicText {
		s.lastFrame = 0
		if sig == nil || sig.Rank == complaint && sig.Class == Unknown {
			sig = unnamedException
		}
	}
	if sig == nil {
		return
	}
	if s.suspects.hasRoomFor(sig) {
		s.suspects.add(&suspect{
			signature: sig,
			log:       s.name,
			line:      s.number,
			evidence:  printable(l.text),
			prefix:    string(l.prefix),
			message:   printable(l.message),
			process:   processOf(l.text),
			context:   s.context(),
		})
	}
	if sig.Fatal {
		s.suspects.noteFatal()
	}
}

// firstFit returns the first signature, in the catalog's order, that fits the line, or nil.
func (s *scan) firstFit(l *line) *signature {
	slices.Sort(s.candidates)
	for _, i := range slices.Compact(s.candidates) {
		if sig := s.catalog.signatures[i]; sig.fits(l) {
			return sig
		}
	}
	return nil
}
