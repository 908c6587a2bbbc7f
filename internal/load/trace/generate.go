package trace

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

// A Generator makes up traces: conversations that grow turn by turn,
// and now and then call a subagent.
type Generator struct {
	Traces, Turns int
	Context       int     // tokens that a conversation reaches, at most
	Output        int     // mean tokens in a reply
	Think         float64 // mean seconds between turns
	// Spread is how far below Context a conversation may stop, as a share of it.
	Spread float64
	Seed   uint64
}

// Small makes traces short and quick enough for a run of a few seconds.
var Small = Generator{Traces: 48, Turns: 24, Context: 6000, Output: 40, Think: 0.05, Seed: 1}

// Official has the size of InferenceX's corpus: 393 traces, with 99,000 requests of 220,000 tokens on average.
var Official = Generator{Traces: 393, Turns: 202, Context: 640_000, Spread: 0.875, Output: 1077, Think: 5, Seed: 1}

const generatedBlock = 64

type generated struct {
	Type     string      `json:"type"`
	T        float64     `json:"t"`
	Model    string      `json:"model,omitempty"`
	In       int         `json:"in,omitempty"`
	Out      int         `json:"out,omitempty"`
	IDs      []int       `json:"hash_ids,omitempty"`
	APITime  float64     `json:"api_time,omitempty"`
	AgentID  string      `json:"agent_id,omitempty"`
	Requests []generated `json:"requests,omitempty"`
}

// Write generates dir/traces.jsonl, the form of a Hugging Face corpus.
func (c Generator) Write(dir string) error {
	const leastContext = 8 * generatedBlock
	shortest := float64(c.Context) * (1 - c.Spread)
	if min(c.Traces, c.Turns, c.Output) < 1 || min(c.Think, c.Spread) < 0 || shortest < leastContext {
		return fmt.Errorf("a corpus needs traces, turns and output above 0, and a context of %d or more", leastContext)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(dir, "traces.jsonl"))
	if err != nil {
		return err
	}
	defer file.Close()
	w := bufio.NewWriter(file)
	for i := range c.Traces {
		if err := json.NewEncoder(w).Encode(c.trace(i)); err != nil {
			return err
		}
	}
	return errors.Join(w.Flush(), file.Close())
}

type generatedTrace struct {
	ID        string      `json:"id"`
	BlockSize int         `json:"block_size"`
	Scope     string      `json:"hash_id_scope"`
	Requests  []generated `json:"requests"`
}

func (c Generator) trace(number int) generatedTrace {
	g := drafting{Generator: c, rng: rand.New(rand.NewPCG(c.Seed, uint64(number)))}
	context := c.Context
	if c.Spread > 0 {
		context -= int(c.Spread * g.rng.Float64() * float64(c.Context))
	}
	return generatedTrace{
		ID:        fmt.Sprintf("generated_%04d", number),
		BlockSize: generatedBlock,
		Scope:     "local",
		Requests:  g.conversation(c.Turns, context/generatedBlock-1, true),
	}
}

// A drafting is the state of making up one trace.
type drafting struct {
	Generator
	rng    *rand.Rand
	now    float64
	lastID int
}

// conversation grows from a third of its blocks to all of them. Only the top one calls subagents.
func (g *drafting) conversation(turns, blocks int, top bool) (entries []generated) {
	const (
		tokensPerSecond  = 400
		turnsPerSubagent = 12
	)
	var ids []int
	for turn := 1; turn <= turns; turn++ {
		for len(ids) < blocks/3+(blocks-blocks/3)*turn/turns {
			g.lastID++
			ids = append(ids, g.lastID)
		}
		out := g.Output/2 + 1 + g.rng.IntN(g.Output)
		request := generated{
			Type:    "s",
			T:       g.now,
			Model:   "generated",
			In:      len(ids)*generatedBlock + g.rng.IntN(generatedBlock),
			Out:     out,
			IDs:     slices.Clone(ids),
			APITime: float64(out) / tokensPerSecond,
		}
		g.now += request.APITime + g.rng.ExpFloat64()*g.Think
		entries = append(entries, request)
		if top && turn < turns && g.rng.IntN(turnsPerSubagent) == 0 {
			subagent := generated{Type: "subagent", T: g.now, AgentID: fmt.Sprint("agent_", turn)}
			subagent.Requests = g.conversation(3, blocks/2, false)
			entries = append(entries, subagent)
		}
	}
	return entries
}
