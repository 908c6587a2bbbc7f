package workload

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// Facts describes a workload. What its format cannot tell is nil.
type Facts struct {
	Format Format `json:"format"`
	// Path is the file that was read, which for a directory is one within it.
	Path string `json:"path"`
	// Partial says that only the start of the file was read, and that the counts are of that.
	Partial bool `json:"partial,omitempty"`

	// Requests includes those of a trace that have no tokens. Usable is how many a run sends.
	Requests int `json:"requests"`
	Usable   int `json:"usable_requests"`
	// Records counts the file's rows, and Unusable those that are left out.
	Records  int     `json:"records"`
	Unusable int     `json:"unusable_records"`
	LeftOut  LeftOut `json:"left_out,omitempty"`

	Sessions       *int `json:"sessions"`
	WithoutSession *int `json:"requests_without_session,omitempty"`

	InputTokens  *int `json:"input_tokens"`
	OutputTokens *int `json:"output_tokens"`
	ZeroInput    *int `json:"zero_input_requests,omitempty"`
	ZeroOutput   *int `json:"zero_output_requests,omitempty"`

	SpanSeconds *float64 `json:"span_seconds"`
	// UnsortedRow is the first row that is too far out of order to be sent at its recorded time, or 0.
	UnsortedRow int `json:"unsorted_row,omitempty"`

	BlockTokens    int  `json:"block_tokens,omitempty"`
	DistinctBlocks *int `json:"distinct_blocks,omitempty"`
	// ReusableTokens are in each prompt's leading blocks that an earlier row has too.
	ReusableTokens *int `json:"reusable_input_tokens,omitempty"`

	// OutputLimits is the sum of the limits that requests of text state.
	OutputLimits *int `json:"output_token_limits,omitempty"`
	WithoutLimit *int `json:"requests_without_limit,omitempty"`
}

// CheckTimes returns an error unless the requests can be sent at their recorded times.
func (f Facts) CheckTimes() error {
	switch {
	case f.Format == AgentX:
		return fmt.Errorf("%s is a corpus of AgentX's, which is replayed only at a concurrency", f.Path)
	case f.SpanSeconds == nil:
		return fmt.Errorf("%s has no recorded times, so give a concurrency or a rate and not a speed", f.Path)
	case f.UnsortedRow > 0:
		return fmt.Errorf("%s: row %d is earlier than thousands before it; sort the rows by time",
			f.Path, f.UnsortedRow)
	}
	return nil
}

// Whole has Describe read all of a file.
const Whole = math.MaxInt

// Describe reads up to some rows of a workload, and returns their facts. It fails if none can be sent.
// Of a corpus of AgentX's, it gives only the format and the path.
func Describe(path string, rows int) (Facts, error) {
	r, err := Open(path)
	if err != nil {
		return Facts{}, err
	}
	defer r.Close()
	c := census{Facts: Facts{Format: r.Format, Path: r.Path, BlockTokens: r.Format.BlockTokens()}}
	if r.Format == AgentX {
		return c.Facts, nil
	}
	for {
		request, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return Facts{}, err
		}
		if c.Partial = c.Records >= rows && c.Usable > 0 && request.Row != c.lastRow; c.Partial {
			break
		}
		c.add(&request)
	}
	switch {
	case c.Records == 0:
		return Facts{}, fmt.Errorf("%s has a header and no rows", r.Path)
	case c.Usable == 0:
		return Facts{}, fmt.Errorf("%s has no request that can be sent, only %s", r.Path, c.LeftOut)
	}
	return c.facts(r.Timed), nil
}

// A census counts requests towards a file's facts.
type census struct {
	Facts
	lastRow          int
	sessions, blocks IDSet
	latest           float64

	withoutSession, input, output, zeroInput, zeroOutput, reusable int
}

func (c *census) add(r *Request) {
	if r.Row != c.lastRow {
		c.Records++
		c.lastRow = r.Row
	}
	if r.LeftOut == "" {
		c.Usable++
	} else {
		c.Unusable++
		c.LeftOut.Add(r)
	}
	if !r.isRead() {
		return
	}
	c.Requests++
	if r.At < c.latest && c.UnsortedRow == 0 {
		c.UnsortedRow = r.Row
	}
	c.latest = max(c.latest, r.At)
	if r.Session == 0 {
		c.withoutSession++
	} else {
		c.sessions.Add(r.Session)
	}
	c.input += r.Input
	c.output += r.Output
	if r.Input == 0 {
		c.zeroInput++
	}
	if r.Output == 0 {
		c.zeroOutput++
	}
	c.reusable += min(c.blocks.Add(r.Blocks...)*c.BlockTokens, r.Input)
}

func (c *census) facts(timed bool) Facts {
	f := c.Facts
	if c.sessions.count > 0 && !c.sessions.full() {
		f.Sessions, f.WithoutSession = new(c.sessions.count), new(c.withoutSession)
	}
	if f.Format.HasText() {
		f.OutputLimits, f.WithoutLimit = new(c.output), new(c.zeroOutput)
	} else {
		f.InputTokens, f.OutputTokens = new(c.input), new(c.output)
		f.ZeroInput, f.ZeroOutput = new(c.zeroInput), new(c.zeroOutput)
	}
	if timed {
		f.SpanSeconds = new(math.Round(c.latest*1e6) / 1e6)
	}
	if f.BlockTokens > 0 && !c.blocks.full() {
		f.DistinctBlocks, f.ReusableTokens = new(c.blocks.count), new(c.reusable)
	}
	return f
}

// LeftOut counts the rows that are not sent, by their reason.
type LeftOut []Omission

// An Omission is the rows that are left out for one reason.
type Omission struct {
	Reason   Reason `json:"reason"`
	Rows     int    `json:"rows"`
	FirstRow int    `json:"first_row"`
}

// Add counts a row that is left out.
func (l *LeftOut) Add(r *Request) {
	if i := slices.IndexFunc(*l, func(o Omission) bool { return o.Reason == r.LeftOut }); i >= 0 {
		(*l)[i].Rows++
		return
	}
	*l = append(*l, Omission{Reason: r.LeftOut, Rows: 1, FirstRow: r.Row})
}

// String lists the rows, as in "3 rows with invalid JSON (the first is row 7)".
func (l LeftOut) String() string {
	parts := make([]string, len(l))
	for i, o := range l {
		parts[i] = fmt.Sprintf("%d rows %s (the first is row %d)", o.Rows, o.Reason, o.FirstRow)
		if o.Rows == 1 {
			parts[i] = fmt.Sprintf("1 row %s (row %d)", o.Reason, o.FirstRow)
		}
	}
	return strings.Join(parts, "; ")
}

// An IDSet holds ids in a bit each, where they are numbered densely as those
// of traces are. It takes no more once it fills about 70 MB. The zero value is empty.
type IDSet struct {
	words map[int64]uint64
	count int
}

func (s *IDSet) full() bool { return len(s.words) >= 2_000_000 }

// Add adds ids, and returns how many of the leading ones were there already.
func (s *IDSet) Add(ids ...int64) (leading int) {
	if s.words == nil {
		s.words = map[int64]uint64{}
	}
	for i, id := range ids {
		word, bit := s.words[id>>6], uint64(1)<<(id&63)
		if word&bit == 0 && !s.full() {
			s.words[id>>6] = word | bit
			s.count++
		} else if word&bit != 0 && leading == i {
			leading++
		}
	}
	return leading
}
