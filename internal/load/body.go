package load

import (
	"fmt"
	"io"
	"slices"

	"gpusweep/internal/load/trace"
)

// A chatBody is the JSON of a call. Its text is made as it is read, since
// hundreds of whole ones would take gigabytes. A block's text depends only on
// its run, trace and id, so prompts share prefixes exactly as their ids do.
type chatBody struct {
	vocabulary *vocabulary
	parts      []bodyPart
	traceKey   uint64
	blockSize  int
}

// A bodyPart is some JSON, and then the text of some blocks.
type bodyPart struct {
	json   []byte
	blocks []int64
}

// callRequest makes the request for a call. The stream's prompt must stay as it is until the call has ended.
func (c *client) callRequest(call call) request {
	s := call.stream
	t := s.play.trace
	s.prompt.Seek(s.Stream, call.turn, t.BlockSize)
	// A marker keeps the plays of a trace apart, but they share the system prompt that
	// comes before it. The salt keeps that apart from the system prompts of earlier runs.
	body := &chatBody{vocabulary: c.vocabulary, traceKey: hash(t.ID) ^ c.salt, blockSize: t.BlockSize}

	json := fmt.Appendf(nil, `%s"max_completion_tokens":%d,"messages":[`, c.opening, call.maxTokens())
	marked := false
	for _, m := range s.prompt.Messages {
		json = fmt.Appendf(json, `{"role":"%s","content":"`, m.Role)
		if m.Role == trace.User && !marked {
			json = fmt.Appendf(json, `[rid:%s]\n\n`, s.play.marker)
			marked = true
		}
		body.parts = append(body.parts, bodyPart{json, s.prompt.Blocks[m.From:m.To]})
		json = append(make([]byte, 0, 40), `"},`...)
	}
	// The last message ends with the tokens that do not fill a block.
	filler := c.vocabulary.appendText(nil, ^hash(s.Name)^mix(uint64(call.turn)), s.prompt.Filler)
	body.parts = append(body.parts, bodyPart{json: append(filler, `"}]}`...)})

	// The whole body is made once for its length alone, which a router may insist on knowing first.
	size, _ := io.Copy(io.Discard, body.reader()) // its only error is the end
	return request{path: chatPath, body: func() (io.Reader, int64) { return body.reader(), size }}
}

func (b *chatBody) reader() io.Reader { return &bodyReader{chatBody: b, left: slices.Clone(b.parts)} }

// A bodyReader is one pass through a chatBody.
type bodyReader struct {
	*chatBody
	left []bodyPart
	// What is made and not yet read is buffer[read:].
	buffer []byte
	read   int
}

func (r *bodyReader) Read(p []byte) (int, error) {
	n := 0
	for n < len(p) {
		if r.read == len(r.buffer) {
			if len(r.left) == 0 {
				return n, io.EOF
			}
			r.refill()
		}
		copied := copy(p[n:], r.buffer[r.read:])
		n += copied
		r.read += copied
	}
	return n, nil
}

// refill makes the next part's JSON, if that is still to come, and its next block.
func (r *bodyReader) refill() {
	part := &r.left[0]
	r.buffer = append(r.buffer[:0], part.json...)
	r.read = 0
	part.json = nil
	if len(part.blocks) == 0 {
		r.left = r.left[1:]
		return
	}
	r.buffer = r.vocabulary.appendText(r.buffer, r.traceKey^mix(uint64(part.blocks[0])), r.blockSize)
	part.blocks = part.blocks[1:]
}
