package trace

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Limits on one trace, each far above any real recording.
const (
	MaxTraceBytes = 1 << 30
	maxRequests   = 50_000
	maxTokens     = 16 << 20
	maxSeconds    = 4e9 // fits a time.Duration, even as a difference
)

type recording struct {
	ID        string  `json:"id"`
	BlockSize int     `json:"block_size"`
	Scope     *string `json:"hash_id_scope"`
	preamble
	Requests []*entry `json:"requests"`
}

type preamble struct {
	ToolTokens   int `json:"tool_tokens"`
	SystemTokens int `json:"system_tokens"`
}

// An entry is a request or a subagent.
type entry struct {
	Type    string   `json:"type"`
	T       *float64 `json:"t"`
	Model   string   `json:"model"`
	In      *int     `json:"in"`
	Out     *int     `json:"out"`
	IDs     idList   `json:"hash_ids"`
	APITime float64  `json:"api_time"`
	// Lifted numbers the list that liftIDs took out, from 1.
	Lifted int `json:"hash_ids@"`

	AgentID    string   `json:"agent_id"`
	DurationMS *float64 `json:"duration_ms"`
	preamble
	Requests []*entry `json:"requests"`

	position int // in the file, counting entries at both levels
	hits     int
}

func (e *entry) start() float64 { return *e.T }
func (e *entry) end() float64   { return *e.T + max(e.APITime, 0) }
func (e *entry) subagent() bool { return e.Type == "subagent" }

func byStart(a, b *entry) int {
	return cmp.Or(cmp.Compare(a.start(), b.start()), cmp.Compare(a.position, b.position))
}

// Parse reads one trace. Its errors name the trace and the field.
func Parse(data []byte) (*Trace, error) {
	t, err := parse(data)
	if err != nil {
		return nil, err
	}
	t.SHA256 = fmt.Sprintf("%x", sha256.Sum256(data))
	return t, nil
}

// parse leaves out the checksum, which would take longer than all the rest.
func parse(data []byte) (*Trace, error) {
	r, err := decode(bytes.TrimPrefix(data, []byte("\ufeff")))
	if err != nil {
		return nil, r.describe(describeJSONError(err))
	}
	if err := r.check(); err != nil {
		return nil, r.describe(err)
	}
	r.makeTimesAbsolute()
	t := &Trace{Facts: Facts{ID: r.ID}, BlockSize: r.BlockSize}
	t.count(r)
	t.buildStreams(r)
	return t, nil
}

// decode returns what it could read of a recording, even with an error.
func decode(data []byte) (*recording, error) {
	fast := new(recording)
	rest, lists := liftIDs(data)
	if json.Unmarshal(rest, fast) == nil && restoreIDs(fast.Requests, lists) {
		return fast, nil
	}
	// The text is read again as it is, so that an error points into it.
	slow := new(recording)
	err := json.Unmarshal(data, slow)
	return slow, err
}

// describe names the trace in an error, if it has an id.
func (r *recording) describe(err error) error {
	if r.ID == "" {
		return err
	}
	return fmt.Errorf("trace %q: %w", r.ID, err)
}

func describeJSONError(err error) error {
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: unexpected %s", cmp.Or(e.Field, "a trace is a JSON object"), e.Value)
	}
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("not valid JSON at byte %d: %w", e.Offset, err)
	}
	return err
}

func (r *recording) check() error {
	switch {
	case r.ID == "":
		return errors.New("id: missing")
	case r.BlockSize <= 0 || r.BlockSize > maxTokens:
		return errors.New("block_size: must be a positive number of tokens")
	case r.Scope != nil && *r.Scope != "local":
		return fmt.Errorf(`hash_id_scope: must be "local", not %q`, *r.Scope)
	case !r.valid():
		return errors.New("tool_tokens, system_tokens: out of range")
	}
	position := 0
	agents := map[string]bool{}
	for i, e := range r.Requests {
		if err := e.check(&position, agents); err != nil {
			return fmt.Errorf("requests[%d].%w", i, err)
		}
	}
	switch {
	case position > maxRequests:
		return fmt.Errorf("requests: more than the limit of %d", maxRequests)
	case len(agents) == len(r.Requests):
		return errors.New("requests: there is no top-level request")
	}
	return nil
}

func (p preamble) valid() bool { return tokenCount(&p.ToolTokens) && tokenCount(&p.SystemTokens) }

func tokenCount(n *int) bool { return n != nil && *n >= 0 && *n <= maxTokens }

// check validates and numbers an entry. agents is nil inside a subagent.
func (e *entry) check(position *int, agents map[string]bool) error {
	switch {
	case e == nil:
		return errors.New("type: missing")
	case e.T == nil || max(*e.T, -*e.T, e.APITime) > maxSeconds:
		return errors.New("t: missing, or it or api_time is out of range")
	}
	e.position = *position
	*position++
	switch {
	case e.subagent():
		return e.checkSubagent(position, agents)
	case e.Type != "n" && e.Type != "s":
		return fmt.Errorf(`type: %q is not "n", "s" or "subagent"`, e.Type)
	case !tokenCount(e.In):
		return fmt.Errorf("in: must be between 0 and %d", maxTokens)
	case !tokenCount(e.Out):
		return fmt.Errorf("out: must be between 0 and %d", maxTokens)
	}
	return nil
}

func (e *entry) checkSubagent(position *int, agents map[string]bool) error {
	switch {
	case agents == nil:
		return errors.New("type: a subagent may not hold another")
	case e.AgentID == "":
		return errors.New("agent_id: missing")
	case agents[e.AgentID]:
		return fmt.Errorf("agent_id: %q is used twice", e.AgentID)
	case !e.valid():
		return errors.New("tool_tokens, system_tokens: out of range")
	}
	agents[e.AgentID] = true
	for i, inner := range e.Requests {
		if err := inner.check(position, nil); err != nil {
			return fmt.Errorf("requests[%d].%w", i, err)
		}
	}
	return nil
}

// makeTimesAbsolute handles recordings that time a subagent's requests from its
// spawn. They give themselves away by a request that seems to precede it.
func (r *recording) makeTimesAbsolute() {
	if !slices.ContainsFunc(r.Requests, (*entry).hasEarlierRequest) {
		return
	}
	for _, e := range r.Requests {
		if e.subagent() {
			for _, inner := range e.Requests {
				*inner.T += e.start()
			}
		}
	}
}

// hasEarlierRequest reports whether an entry is a subagent with a request from before its own start.
func (e *entry) hasEarlierRequest() bool {
	isEarlier := func(inner *entry) bool { return inner.start() < e.start()-epsilon }
	return e.subagent() && slices.ContainsFunc(e.Requests, isEarlier)
}
