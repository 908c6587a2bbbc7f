package load

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// A tokenizer asks a server how many tokens text has. The server's count is the
// one that matters, and asking for it needs no port of any model's tokenizer.
type tokenizer interface {
	// count includes any tokens that the server puts at the start of every text.
	count(ctx context.Context, text string) (int, error)
	// countEach counts pieces that follow other text.
	countEach(ctx context.Context, pieces []string) (map[string]int, error)
}

// A tokenizeRoute is a server's /tokenize.
type tokenizeRoute struct {
	server endpoint
	model  string
}

func (t tokenizeRoute) tokens(ctx context.Context, text string) ([]int, error) {
	// vLLM and SGLang read prompt, llama.cpp reads content, and each ignores the other.
	request := struct {
		Model   string `json:"model"`
		Prompt  string `json:"prompt"`
		Content string `json:"content"`
		Special bool   `json:"add_special_tokens"`
	}{Model: t.model, Prompt: text, Content: text}
	reply, err := postJSON[struct{ Tokens []int }](ctx, t.server, "/tokenize", request)
	return reply.Tokens, err
}

func (t tokenizeRoute) count(ctx context.Context, text string) (int, error) {
	ids, err := t.tokens(ctx, text)
	return len(ids), err
}

var errBadSeparator = errors.New("the server's tokenizer has no word that can separate others")

func (t tokenizeRoute) countEach(ctx context.Context, pieces []string) (map[string]int, error) {
	for _, separator := range spaced(separators) {
		counts, err := t.countBetween(ctx, pieces, separator)
		if !errors.Is(err, errBadSeparator) {
			return counts, err
		}
	}
	return nil, errBadSeparator
}

// countBetween counts many pieces in each call, by joining them with a separator and
// splitting the reply on its id. The separator must be one token, and in no piece.
func (t tokenizeRoute) countBetween(ctx context.Context, pieces []string, separator string) (map[string]int, error) {
	const batchSize = 100 // keeps each call well inside a small model's context
	counts := map[string]int{}
	for batch := range slices.Chunk(pieces, batchSize) {
		// A separator of one token shows as the same id twice at the end.
		ids, err := t.tokens(ctx, separator+strings.Join(batch, separator)+separator+separator)
		if err != nil {
			return nil, err
		}
		last := len(ids) - 1
		if last < 1 || ids[last] != ids[last-1] {
			return nil, errBadSeparator
		}
		var marks []int
		for i, id := range ids {
			if id == ids[last] {
				marks = append(marks, i)
			}
		}
		if len(marks) != len(batch)+2 {
			return nil, errBadSeparator
		}
		for i, piece := range batch {
			counts[piece] = marks[i+1] - marks[i] - 1
		}
	}
	return counts, nil
}

// A usageCounter counts by asking for a completion of one token, and reading its usage.
// It is used where /tokenize is absent or broken, and takes a request for each piece.
type usageCounter struct {
	server endpoint
	model  string
	// chat is for a server that has only that route.
	chat bool
}

func (u usageCounter) count(ctx context.Context, text string) (int, error) {
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	request := struct {
		Model     string    `json:"model"`
		Prompt    string    `json:"prompt,omitempty"`
		Messages  []message `json:"messages,omitempty"`
		MaxTokens int       `json:"max_tokens"`
	}{Model: u.model, Prompt: text, MaxTokens: 1}
	path := completionsPath
	if u.chat {
		path, request.Prompt, request.Messages = chatPath, "", []message{{"user", text}}
	}
	reply, err := postJSON[struct{ Usage usage }](ctx, u.server, path, request)
	return int(reply.Usage.Prompt), err
}

func (u usageCounter) countEach(ctx context.Context, pieces []string) (map[string]int, error) {
	const atOnce = 32
	base, err := u.count(ctx, leadWord)
	if err != nil {
		return nil, err
	}
	doubled, err := u.count(ctx, leadWord+leadWord)
	if err != nil {
		return nil, err
	}
	if doubled <= base {
		return nil, errors.New("the usage of a completion does not count its prompt")
	}

	totals := make([]int, len(pieces))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, piece := range pieces {
		group.Go(func() (err error) {
			totals[i], err = u.count(ctx, leadWord+piece)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for i, piece := range pieces {
		counts[piece] = totals[i] - base
	}
	return counts, nil
}
