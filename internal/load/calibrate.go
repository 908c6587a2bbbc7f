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

// calibrate returns a vocabulary whose lengths are exact for the server's
// tokenizer. It asks /tokenize, and on any failure there the usage of completions.
func calibrate(ctx context.Context, cfg Config) (*vocabulary, error) {
	v, routeErr := calibrateWith(ctx, tokenizeRoute{cfg.EngineURL, cfg.Model})
	if routeErr == nil {
		return v, nil
	}
	v, usageErr := calibrateWith(ctx, usageCounter{cfg.URL, cfg.Model})
	if usageErr == nil || isUnreachable(usageErr) {
		return v, usageErr
	}
	return nil, fmt.Errorf("neither /tokenize (%.120s) nor a completion's usage (%.120s) counted the text",
		routeErr.Error(), usageErr.Error())
}

// calibrateWith measures the pool, and checks that text made from it has exactly the intended length.
func calibrateWith(ctx context.Context, t tokenizer) (*vocabulary, error) {
	ctx, cancel := context.WithTimeout(ctx, calibrationTimeout)
	defer cancel()
	atoms := poolAtoms()
	words := spaced(shortWords)
	pieces := slices.Concat(atoms, words)
	slices.Sort(pieces)
	counts, err := t.countEach(ctx, slices.Compact(pieces))
	if err != nil {
		return nil, err
	}
	words = slices.DeleteFunc(words, func(w string) bool { return counts[w] != 1 })
	atoms = slices.DeleteFunc(atoms, func(a string) bool { return counts[a] < 1 || counts[a] > maxAtomTokens })
	if len(words) == 0 {
		return nil, errors.New("the server's tokenizer has no single-token words to build exact prompts from")
	}
	v := newVocabulary(words, atoms, counts)
	if err := verify(ctx, t, v); err != nil {
		return nil, err
	}
	return v, nil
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
