package failure

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

const (
	// A longer line is read in pieces, so memory stays constant.
	bufferSize = 64 << 10

	linesBefore, linesAfter = 12, 6
	maxExcerptLine          = 600
)

// A Classifier weighs the logs of one attempt.
type Classifier struct {
	catalog *Catalog
	best    *suspect
	tail    job.Finding // the end of the first log, for when no line decides
}

// A suspect is a line that may be the deciding one.
type suspect struct {
	*signature
	log      string
	line     int
	evidence string
	context  []string
}

// Classifier returns a classifier that has read nothing.
func (c *Catalog) Classifier() *Classifier { return &Classifier{catalog: c} }

// Finding returns the best explanation so far, or the class Healthy.
func (c *Classifier) Finding() job.Finding {
	if c.best == nil {
		f := c.catalog.Finding(Healthy)
		f.Log, f.Excerpt = c.tail.Log, c.tail.Excerpt
		return f
	}
	f := c.catalog.Finding(c.best.Class)
	f.Log, f.Line, f.Evidence, f.Excerpt = c.best.log, c.best.line, c.best.evidence, strings.Join(c.best.context, "\n")
	return f
}

// Read scans one log. Between equals, an earlier log wins.
func (c *Classifier) Read(name string, log io.Reader) error {
	s := scan{Catalog: c.catalog, name: name, line: 1}
	r := bufio.NewReaderSize(log, bufferSize)
	for {
		piece, err := r.ReadSlice('\n')
		if len(piece) > 0 {
			s.read(piece)
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			s.line, s.quoting = s.line+1, false
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	for _, found := range s.first {
		if found != nil && (c.best == nil || found.Rank > c.best.Rank) {
			c.best = found
		}
	}
	if c.tail.Excerpt == "" {
		c.tail = job.Finding{Log: name, Excerpt: strings.Join(s.context(), "\n")}
	}
	return nil
}

// A scan is the state of reading one log.
type scan struct {
	*Catalog
	name string
	line int

	first    [hardware + 1]*suspect // by rank
	quoting  bool
	stopping bool

	recent  [linesBefore + 1][]byte // a ring
	pieces  int
	lower   []byte
	phrases []*phrase
}

var colour = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

func (s *scan) read(piece []byte) {
	slot := &s.recent[s.pieces%len(s.recent)]
	*slot = append((*slot)[:0], piece[:min(len(piece), maxExcerptLine)]...)
	s.pieces++
	for _, found := range s.first {
		if found != nil && s.line > found.line && s.line <= found.line+linesAfter && len(found.context) < 2*len(s.recent) {
			found.context = append(found.context, printable(piece))
		}
	}
	if s.quoting {
		return
	}
	s.lower = toLower(s.lower, piece)
	s.phrases = s.index.find(s.phrases[:0], s.lower)
	var candidates []int
	for _, p := range s.phrases {
		if p.marker == 0 {
			candidates = append(candidates, p.signature)
		} else {
			s.mark(p.marker)
		}
	}
	if candidates != nil {
		slices.Sort(candidates)
		s.weigh(piece, slices.Compact(candidates))
	}
}

func (s *scan) mark(m marker) {
	switch m {
	case quote:
		s.quoting = true
	case ready:
		clear(s.first[:hardware])
		s.stopping = false
	case served:
		clear(s.first[:symptom])
	case shutdown:
		// A crashing server shuts down too, and may yet say why.
		s.stopping = !slices.ContainsFunc(s.first[:], func(found *suspect) bool { return found != nil })
	}
}

var (
	// prefix matches what comes before the message: ranks, times, levels, sources.
	prefix = regexp.MustCompile(`^(?:\s*(?:\([^()]*pid=[^()]*\)|\[[^\]]*\]:?|\d+:\s|(?:ERROR|CRITICAL|FATAL)\s|[\d-]+[ T][\d:.,]+Z?))*\s*`)
	// calm matches lines logged below the level of an error, and retries.
	calm = regexp.MustCompile(`^(?:\s*(?:\([^()]*\)|\[[^\]]*\]:?|\d[\d:.,TZ-]*|-|LMCache|\S+ \[\d+\] NCCL))*\s*\[?(?i:INFO|DEBUG|WARN|WARNING)\b|\wWarning: |\[W\d{3,4} |^W\d{4} |(?i:retrying|will retry|falling back)`)
	// source matches code and commands that are shown, not run.
	source = regexp.MustCompile(`^(?:\++ |File "|raise |assert |except |logger\.|f?["'].*["'],?\)?$)`)
)

// weigh tests a line against the signatures whose text it holds, in catalog order.
func (s *scan) weigh(piece []byte, candidates []int) {
	var text, message []byte
	for _, i := range candidates {
		sig := s.signatures[i]
		if s.first[sig.Rank] != nil && sig.Match.Regexp == nil && sig.Unless.Regexp == nil {
			return // it would match, and an earlier line has its rank
		}
		if s.stopping && sig.Rank != hardware && !sig.Late {
			continue
		}
		if text == nil {
			text = bytes.TrimRight(colour.ReplaceAll(piece, nil), "\r\n")
			text = text[lastRedraw(text):]
			message = text[len(prefix.Find(text)):]
		}
		switch {
		case source.Match(message):
			return
		case sig.Rank != hardware && !sig.Loud && calm.Match(text):
		case sig.Match.Regexp != nil && !sig.Match.Match(message) && !sig.Match.Match(text):
		case sig.Unless.Regexp != nil && sig.Unless.Match(text):
		default:
			if s.first[sig.Rank] == nil {
				s.first[sig.Rank] = &suspect{sig, s.name, s.line, printable(text), s.context()}
			}
			return
		}
	}
}

// lastRedraw returns where the text after a progress bar begins.
func lastRedraw(text []byte) int { return bytes.LastIndexByte(text, '\r') + 1 }

func (s *scan) context() (lines []string) {
	for i := max(s.pieces-len(s.recent), 0); i < s.pieces; i++ {
		lines = append(lines, printable(s.recent[i%len(s.recent)]))
	}
	return lines
}

// printable makes a line safe to store and to show on a terminal.
func printable(line []byte) string {
	line = colour.ReplaceAll(line[:min(len(line), maxExcerptLine)], nil)
	return strings.TrimRight(strings.Map(func(r rune) rune {
		if r < ' ' && r != '\t' {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(string(line), "?")), " ")
}
