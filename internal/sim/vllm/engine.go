package vllm

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A sequence is one request inside the engine.
type sequence struct {
	hashes            []uint64
	prompt, maxTokens int

	cached, computed int
	private          int
	credit           float64 // fractions of a token carried between steps

	generated atomic.Int64
	aborted   atomic.Bool
	advanced  chan struct{} // holds a signal when generated has grown
}

// An engine does continuous batching over a block cache with an offload tier.
// It reserves a sequence's whole length on admission, so it never preempts.
type engine struct {
	*config
	scale    int
	slowdown float64
	metrics  *metrics
	work     chan struct{}

	mu               sync.Mutex
	gpu, host        *blockCache
	waiting, running []*sequence
}

func (e *engine) submit(ids []int, maxTokens int) *sequence {
	s := &sequence{prompt: len(ids), maxTokens: maxTokens, advanced: make(chan struct{}, 1)}
	if e.prefixCaching {
		s.hashes = blockHashes(ids[:len(ids)-1], e.blockSize) // the last token is always computed
	}
	s.private = (s.prompt+maxTokens+e.blockSize-1)/e.blockSize - len(s.hashes)
	e.mu.Lock()
	e.waiting = append(e.waiting, s)
	e.mu.Unlock()
	signal(e.work)
	return s
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (e *engine) run(ctx context.Context) {
	for {
		w, busy := e.begin()
		if !busy {
			select {
			case <-ctx.Done():
				return
			case <-e.work:
				continue
			}
		}
		step := time.Duration(e.slowdown * float64(e.cost(w, e.scale)))
		select {
		case <-ctx.Done():
			return
		case <-time.After(step):
			e.complete()
		}
	}
}

// begin admits what fits and schedules a step.
func (e *engine) begin() (w work, busy bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for len(e.waiting) > 0 && len(e.running) < e.maxSeqs*e.dp {
		admitted := e.admit(e.waiting[0], &w)
		if !admitted {
			break
		}
		e.running = append(e.running, e.waiting[0])
		e.waiting = e.waiting[1:]
	}
	budget := e.maxBatch * e.dp
	for _, s := range e.running {
		if s.computed == s.prompt {
			w.decoding++
			w.context += s.prompt
			continue
		}
		n := min(s.prompt-s.computed, budget-w.prefill)
		s.computed += n
		w.prefill += n
	}
	e.metrics.running.Set(float64(len(e.running)))
	e.metrics.waiting.Set(float64(len(e.waiting)))
	e.metrics.usage.Set(float64(e.gpu.pinned()) / float64(e.gpu.capacity))
	return w, len(e.running) > 0
}

func (e *engine) admit(s *sequence, w *work) bool {
	local := e.gpu.prefix(s.hashes)
	if !e.gpu.acquire(s.hashes, s.private) {
		return false
	}
	external := e.host.prefix(s.hashes[local:])
	e.host.store(s.hashes)
	s.cached = (local + external) * e.blockSize
	s.computed = s.cached
	w.reload += external * e.blockSize
	e.metrics.admitted(s.prompt, local*e.blockSize, external*e.blockSize, e.offloads())
	return true
}

// complete hands out a step's tokens and retires what has finished.
func (e *engine) complete() {
	e.mu.Lock()
	defer e.mu.Unlock()
	var unfinished []*sequence
	for _, s := range e.running {
		if s.computed == s.prompt {
			e.decode(s)
		}
		if int(s.generated.Load()) < s.maxTokens && !s.aborted.Load() {
			unfinished = append(unfinished, s)
		} else {
			e.gpu.release(s.hashes, s.private)
		}
	}
	e.running = unfinished
}

// decode gives a sequence the tokens of one step. Its first comes alone, from the prefill.
func (e *engine) decode(s *sequence) {
	done := int(s.generated.Load())
	tokens := 1
	if done > 0 {
		s.credit += e.acceptance
		tokens = int(s.credit)
		s.credit -= float64(tokens)
		e.metrics.drafted(e.drafts, tokens-1)
	}
	tokens = min(tokens, s.maxTokens-done)
	e.metrics.generated.Add(float64(tokens))
	s.generated.Add(int64(tokens))
	signal(s.advanced)
}

func (e *engine) reset(external bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.gpu.dropIdle()
	if external {
		e.host.dropIdle()
	}
}
