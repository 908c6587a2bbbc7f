package replay

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"gpusweep/internal/replay/trace"
)

// A body is the chat request for a call. It is made as it is read, since
// hundreds of whole ones would take gigabytes. A block's text depends only on
// its trace and id, so prompts share prefixes exactly as their ids do.
type body struct {
	*vocabulary
	parts     []bodyPart
	traceKey  uint64
	blockSize int
	// What is made and not yet read is buffer[read:].
	buffer []byte
	read   int
}

// A bodyPart is some JSON, and then the text of some blocks.
type bodyPart struct {
	json   []byte
	blocks []int64
}

func (v *vocabulary) body(model string, c call) body {
	s, t := c.stream, c.stream.play.trace
	s.prompt.Seek(s.Stream, c.turn, t.BlockSize)
	b := body{vocabulary: v, traceKey: hash(t.ID), blockSize: t.BlockSize}
	name, _ := json.Marshal(model) // a string always marshals
	text := fmt.Appendf(nil, `{"model":%s,"stream":true,"stream_options":{"include_usage":true},"ignore_eos":true,"max_completion_tokens":%d,"messages":[`, name, c.maxTokens())
	blocks, marked := slices.Clone(s.prompt.Blocks), false // a server that answers early leaves the body being read
	for _, m := range s.prompt.Messages {
		text = append(append(append(text, `{"role":"`...), m.Role...), `","content":"`...)
		if m.Role == trace.User && !marked {
			text, marked = fmt.Appendf(text, `[rid:%s]\n\n`, s.play.marker), true
		}
		b.parts, text = append(b.parts, bodyPart{text, blocks[m.From:m.To]}), append(make([]byte, 0, 40), `"},`...)
	}
	filler := v.appendText(nil, ^hash(s.Name)^mix(uint64(c.turn)), s.prompt.Filler)
	b.parts = append(b.parts, bodyPart{json: append(filler, `"}]}`...)})
	return b
}

// size makes the whole body and keeps only its length, which a router may insist on knowing first.
func (b body) size() int64 {
	b.parts = slices.Clone(b.parts)
	n, _ := io.Copy(io.Discard, &b) // Read has no error but the end
	return n
}

func (b *body) Read(p []byte) (n int, _ error) {
	for n < len(p) {
		if b.read == len(b.buffer) && !b.refill() {
			return n, io.EOF
		}
		copied := copy(p[n:], b.buffer[b.read:])
		n, b.read = n+copied, b.read+copied
	}
	return n, nil
}

func (b *body) refill() bool {
	if len(b.parts) == 0 {
		return false
	}
	part := &b.parts[0]
	b.buffer, b.read, part.json = append(b.buffer[:0], part.json...), 0, nil
	if len(part.blocks) == 0 {
		b.parts = b.parts[1:]
	} else {
		b.buffer, part.blocks = b.appendText(b.buffer, b.traceKey^mix(uint64(part.blocks[0])), b.blockSize), part.blocks[1:]
	}
	return true
}
