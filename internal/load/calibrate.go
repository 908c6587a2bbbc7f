package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	maxAtomTokens = 32
	// calibrationTimeout bounds each of the two ways to calibrate.
	calibrationTimeout = 5 * time.Minute
	// leadWord goes before text that is counted, since some tokenizers treat the start of a text specially.
	leadWord = " the"
)

// calibrateByUsage is for a server whose /tokenize has failed. It takes a request for each piece of text, so
// with sparing it counts only the few words, and not the pool. It returns why the lengths stay a guess, if they do.
func (c *client) calibrateByUsage(ctx context.Context, routeErr error, sparing bool) error {
	var atoms []string
	if !sparing {
		atoms = poolAtoms()
	}
	counter := usageCounter{server: c.server, model: c.Model}
	usageErr := c.calibrate(ctx, counter, atoms)
	if counter.chat = true; usageErr != nil && c.chat {
		usageErr = c.calibrate(ctx, counter, atoms)
	}
	if usageErr != nil {
		return fmt.Errorf("neither /tokenize (%.120s) nor a completion's usage (%.120s) counted the text",
			routeErr.Error(), usageErr.Error())
	}
	if sparing {
		c.adaptations = append(c.adaptations,
			"the server has no /tokenize, so the prompts are made of short words only")
	}
	return nil
}

// calibrate measures some atoms of the pool, and checks that text made
// from them has exactly the intended length. If so, they become the client's vocabulary.
func (c *client) calibrate(ctx context.Context, t tokenizer, atoms []string) error {
	ctx, cancel := context.WithTimeout(ctx, calibrationTimeout)
	defer cancel()
	words := spaced(shortWords)
	pieces := slices.Concat(atoms, words)
	slices.Sort(pieces)
	counts, err := t.countEach(ctx, slices.Compact(pieces))
	if err != nil {
		return err
	}
	words = slices.DeleteFunc(words, func(w string) bool { return counts[w] != 1 })
	atoms = slices.DeleteFunc(atoms, func(a string) bool { return counts[a] < 1 || counts[a] > maxAtomTokens })
	if len(words) == 0 {
		return errors.New("the server's tokenizer has no single-token words to build exact prompts from")
	}
	v := newVocabulary(words, atoms, counts)
	if err := verify(ctx, t, v); err != nil {
		return err
	}
	c.vocabulary = v
	return nil
}

func verify(ctx context.Context, t tokenizer, v *vocabulary) error {
	const (
		calls         = 16
		blocksPerCall = 16
		blockSize     = 64
	)
	base, err := t.count(ctx, leadWord)
	if err != nil {
		return err
	}
	for call := range uint64(calls) {
		quoted := []byte(`"` + leadWord)
		for block := range uint64(blocksPerCall) {
			quoted = v.appendText(quoted, call*blocksPerCall+block, blockSize)
		}
		var text string
		if err := json.Unmarshal(append(quoted, '"'), &text); err != nil {
			return err
		}
		count, err := t.count(ctx, text)
		if err != nil {
			return err
		}
		if count-base != blocksPerCall*blockSize {
			return fmt.Errorf("text built to be %d tokens long is %d by the server's count", blocksPerCall*blockSize,
				count-base)
		}
	}
	return nil
}

// spaced puts a space before each word.
func spaced(words []string) []string {
	out := make([]string, len(words))
	for i, w := range words {
		out[i] = " " + w
	}
	return out
}
