package replay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	maxAtomTokens = 32
	// tokenizeBatch keeps each call well inside a small model's context.
	tokenizeBatch   = 100
	tokenizeTimeout = 2 * time.Minute
	verifyBlocks    = 256
)

var errNoTokenizer = errors.New("the server has no /tokenize")

// A tokenizer is a server's /tokenize. The server's count is the one that
// matters, and asking for it needs no port of any model's tokenizer.
type tokenizer struct {
	http       *http.Client
	url, model string
}

func (t tokenizer) tokens(ctx context.Context, text string) ([]int, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenizeTimeout)
	defer cancel()
	// vLLM and SGLang read prompt, llama.cpp reads content, and each ignores the other.
	body, _ := json.Marshal(struct {
		Model   string `json:"model"`
		Prompt  string `json:"prompt"`
		Content string `json:"content"`
		Special bool   `json:"add_special_tokens"`
	}{Model: t.model, Prompt: text, Content: text})
	resp, err := post(ctx, t.http, t.url+"/tokenize", bytes.NewReader(body), int64(len(body)), nil)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return nil, errNoTokenizer
	default:
		return nil, fmt.Errorf("POST /tokenize: %w", responseError(resp))
	}
	var reply struct{ Tokens []int }
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return nil, fmt.Errorf("POST /tokenize: %w", err)
	}
	return reply.Tokens, nil
}

// calibrate measures the pool with the server's tokenizer, and checks that
// text made from it has exactly the intended length.
func calibrate(ctx context.Context, t tokenizer) (*vocabulary, error) {
	atoms, words := poolAtoms(), spaced(shortWords)
	pieces := slices.Compact(slices.Sorted(slices.Values(slices.Concat(atoms, words))))
	for _, separator := range spaced(separators) {
		counts, err := t.countEach(ctx, pieces, separator)
		if err != nil {
			return nil, err
		}
		if counts == nil {
			continue
		}
		words = slices.DeleteFunc(words, func(w string) bool { return counts[w] != 1 })
		atoms = slices.DeleteFunc(atoms, func(a string) bool { return counts[a] < 1 || counts[a] > maxAtomTokens })
		if len(words) == 0 {
			break
		}
		v := newVocabulary(words, atoms, counts)
		return v, t.verify(ctx, v, separator)
	}
	return nil, errors.New("the server's tokenizer has no single-token words to build exact prompts from")
}

func spaced(words []string) []string {
	out := make([]string, len(words))
	for i, w := range words {
		out[i] = " " + w
	}
	return out
}

// countEach counts many pieces per call, by joining them with a separator and
// splitting the reply on its id. It returns nil if the separator is not one
// token, or turns up inside a piece.
func (t tokenizer) countEach(ctx context.Context, pieces []string, separator string) (map[string]int, error) {
	counts := map[string]int{}
	for batch := range slices.Chunk(pieces, tokenizeBatch) {
		ids, err := t.tokens(ctx, separator+strings.Join(batch, separator)+separator+separator)
		if err != nil || len(ids) < 2 || ids[len(ids)-1] != ids[len(ids)-2] {
			return nil, err
		}
		var marks []int
		for i, id := range ids {
			if id == ids[len(ids)-1] {
				marks = append(marks, i)
			}
		}
		if len(marks) != len(batch)+2 {
			return nil, nil
		}
		for i, piece := range batch {
			counts[piece] = marks[i+1] - marks[i] - 1
		}
	}
	return counts, nil
}

func (t tokenizer) verify(ctx context.Context, v *vocabulary, lead string) error {
	const blockSize, perCall = 64, 16
	// Some tokenizers add to the start of any text; the lead absorbs that.
	base, err := t.tokens(ctx, lead)
	for key := uint64(0); key < verifyBlocks && err == nil; key += perCall {
		quoted := []byte(`"` + lead)
		for i := range uint64(perCall) {
			quoted = v.appendText(quoted, key+i, blockSize)
		}
		var text string
		if err := json.Unmarshal(append(quoted, '"'), &text); err != nil {
			return err
		}
		var ids []int
		if ids, err = t.tokens(ctx, text); err == nil && len(ids)-len(base) != perCall*blockSize {
			return fmt.Errorf("text built to be %d tokens long is %d by the server's tokenizer", perCall*blockSize, len(ids)-len(base))
		}
	}
	return err
}
