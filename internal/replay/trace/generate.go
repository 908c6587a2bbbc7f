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
	if c.Traces < 1 || c.Turns < 1 || c.Output < 1 || c.Think < 0 || c.Spread < 0 || float64(c.Context)*(1-c.Spread) < 8*generatedBlock {
		return fmt.Errorf("a corpus needs traces, turns and output above 0, and a context of %d or more", 8*generatedBlock)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	f, err := os.Create(filepath.Join(dir, "traces.jsonl"))
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	for i := 0; i < c.Traces && err == nil; i++ {
		g := drafting{Generator: c, rng: rand.New(rand.NewPCG(c.Seed, uint64(i)))}
		context := c.Context
		if c.Spread > 0 {
			context -= int(c.Spread * g.rng.Float64() * float64(c.Context))
		}
		err = json.NewEncoder(w).Encode(struct {
			ID        string      `json:"id"`
			BlockSize int         `json:"block_size"`
			Scope     string      `json:"hash_id_scope"`
			Requests  []generated `json:"requests"`
		}{fmt.Sprintf("generated_%04d", i), generatedBlock, "local", g.conversation(c.Turns, context/generatedBlock-1, true)})
	}
	return errors.Join(err, w.Flush(), f.Close())
}

type drafting struct {
	Generator
	rng    *rand.Rand
	now    float64
	lastID int
}

func (g *drafting) conversation(turns, blocks int, top bool) (entries []generated) {
	var ids []int
	for turn := 1; turn <= turns; turn++ {
		for len(ids) < blocks/3+(blocks-blocks/3)*turn/turns {
			g.lastID++
			ids = append(ids, g.lastID)
		}
		out := g.Output/2 + 1 + g.rng.IntN(g.Output)
		request := generated{
			Type: "s", T: g.now, Model: "generated", In: len(ids)*generatedBlock + g.rng.IntN(generatedBlock), Out: out,
			IDs: slices.Clone(ids), APITime: float64(out) / 400,
		}
		g.now += request.APITime + g.rng.ExpFloat64()*g.Think
		entries = append(entries, request)
		if top && turn < turns && g.rng.IntN(12) == 0 {
			subagent := generated{Type: "subagent", T: g.now, AgentID: fmt.Sprint("agent_", turn)}
			subagent.Requests = g.conversation(3, blocks/2, false)
			entries = append(entries, subagent)
		}
	}
	return entries
}
