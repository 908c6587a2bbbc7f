package load

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpusweep/internal/measure"
)

// request makes an order's request, and notes in its record what it asks for.
func (b *batch) request(o *order, r *measure.Record) request {
	if o.Text != nil {
		return b.realRequest(o)
	}
	r.RecordedInput, r.RequestedOutput = o.Input, o.Output
	r.HitBlocks, r.Blocks = o.hitBlocks, len(o.Blocks)
	return b.textRequest(o.Output, func(body []byte) []byte {
		return b.appendPrompt(body, o, max(o.Input-b.template, 1))
	})
}

// appendPrompt makes up a prompt. Two share a prefix exactly as far as their
// blocks do, and only if they are of one pass through a workload, in one run.
func (c *client) appendPrompt(body []byte, o *order, tokens int) []byte {
	const (
		usualBytesPerToken = 5
		// What is in no block starts with this many words that depend on the run.
		saltWords = 4
	)
	body = slices.Grow(body, usualBytesPerToken*tokens)
	salt := c.salt ^ mix(uint64(o.pass))
	for _, id := range o.Blocks {
		size := min(tokens, c.format.BlockTokens())
		body = c.vocabulary.appendText(body, mix(salt)^mix(uint64(id)), size)
		tokens -= size
	}
	salted := min(tokens, saltWords)
	body = c.vocabulary.appendWords(body, o.key^salt, salted)
	return c.vocabulary.appendText(body, o.key, tokens-salted)
}

// realRequest sends a user's own text. It is changed only if the server has been sent it before.
func (c *client) realRequest(o *order) request {
	text := *o.Text
	if o.pass > 0 || c.Reused {
		text = text.Marked(fmt.Sprintf(`[%08x]\n`, uint32(mix(c.salt+uint64(o.pass)))))
	}
	if text.Bare && c.chat {
		text.Messages, text.Prompt = `{"role":"user","content":`+text.Prompt+"}", ""
	}
	// A recorded reply is the only sign of how long the answers to a conversation were.
	const bytesPerToken, shortestCeiling = 4, 16
	ceiling := c.Point.OSL
	if text.ReplyBytes > 0 {
		ceiling = cmp.Or(ceiling, max(text.ReplyBytes/bytesPerToken, shortestCeiling))
	}
	if o.Output == 0 && ceiling > 0 {
		text.Settings += fmt.Sprintf(`"max_tokens":%d,`, ceiling)
	}

	path, content := completionsPath, []string{`"prompt":`, text.Prompt, "}"}
	if text.Prompt == "" {
		path, content = chatPath, []string{`"messages":[`, text.Messages, "]}"}
	}
	return request{path: path, private: true, body: func() (io.Reader, int64) {
		body := strings.Join(append([]string{c.opening, text.Settings}, content...), "")
		return strings.NewReader(body), int64(len(body))
	}}
}
