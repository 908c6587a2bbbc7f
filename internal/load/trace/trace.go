// Package trace reads Weka traces, the recorded shapes of coding-agent
// conversations, and works out the streams and messages that replay them.
package trace

// A Trace is one conversation, split into streams that can be replayed.
type Trace struct {
	Facts
	BlockSize int
	// First and Last are the earliest and latest request starts.
	First, Last float64
	// Streams begins with the root.
	Streams []*Stream
}

// Facts describes a trace as it was recorded.
type Facts struct {
	ID               string  `json:"id"`
	SHA256           string  `json:"sha256"`
	Requests         int     `json:"requests"`
	TopLevelRequests int     `json:"top_level_requests"`
	SubagentRequests int     `json:"subagent_requests"`
	Subagents        int     `json:"subagents"`
	InputTokens      int     `json:"input_tokens"`
	OutputTokens     int     `json:"output_tokens"`
	PeakContext      int     `json:"peak_context"`
	SpanSeconds      float64 `json:"span_seconds"`
	HitBlocks        int     `json:"hit_blocks"`
	TotalBlocks      int     `json:"total_blocks"`
	UniqueBlocks     int     `json:"unique_blocks"`
	PrefixHitRatio   float64 `json:"prefix_hit_ratio"`
	StreamCount      int     `json:"streams"`
	RootTurns        int     `json:"root_turns"`
}

// A Stream is a sequential conversation: the root, a subagent or a fork.
type Stream struct {
	Name  string
	Turns []Turn
	Spawn Spawn // unset on the root

	systemBlocks int
}

// Spawn ties a child stream to the root's turns.
type Spawn struct {
	// The child starts Offset seconds after root turn Anchor completes or, if
	// Overlaps is set, after that turn is sent.
	Anchor   int
	Offset   float64
	Overlaps bool
	// Join is the root turn that awaits the child, or NoJoin.
	Join int
}

// NoJoin marks a child that runs in the background.
const NoJoin = -1

// A Turn is one request. Times are recorded seconds.
type Turn struct {
	Start, End float64
	In, Out    int
	// HitBlocks of the request's Blocks would be found in an unlimited cache.
	HitBlocks, Blocks int
	// After lists what other streams must have done before this turn is sent.
	After []Barrier

	// A turn's blocks are the first keep of the previous turn's, then fresh.
	// Storing only the difference shrinks a corpus over a hundredfold.
	keep      int
	fresh     []byte // packed
	assistant int    // how many of the fresh blocks are the previous reply
}

// A Barrier holds until a stream has completed a number of turns.
type Barrier struct{ Stream, Turns int }

// epsilon is the slack in comparing recorded times.
const epsilon = 1e-6

func ceilDiv(a, b int) int { return (a + b - 1) / b }
