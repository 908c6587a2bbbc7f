package load

import (
	"encoding/json"
	"hash/fnv"
	"slices"
)

// A vocabulary makes text of an exact token length. Its text is JSON-escaped
// already, so that building a request is little more than copying.
type vocabulary struct {
	words []string // one token each
	pool  []byte
	// Atom i starts at byte offsets[i] of the pool, after tokens[i] tokens.
	// Both end with an entry for the end of the pool.
	offsets, tokens []int
}

func newVocabulary(words, atoms []string, counts map[string]int) *vocabulary {
	v := &vocabulary{words: words, offsets: []int{0}, tokens: []int{0}}
	for i, atom := range atoms {
		quoted, _ := json.Marshal(atom) // a string always marshals
		v.pool = append(v.pool, quoted[1:len(quoted)-1]...)
		v.offsets = append(v.offsets, len(v.pool))
		v.tokens = append(v.tokens, v.tokens[i]+counts[atom])
	}
	return v
}

// guessedVocabulary is used when the server cannot be asked.
func guessedVocabulary() *vocabulary { return newVocabulary(spaced(shortWords), nil, nil) }

// appendText appends n tokens that depend only on key: two words, so that
// different keys seldom start alike, a run of the pool, and words to make up
// the length.
func (v *vocabulary) appendText(dst []byte, key uint64, n int) []byte {
	leading := min(n, 2)
	dst = v.appendWords(dst, key, leading)
	n -= leading
	key = mix(^key)

	// A run that reaches the end of the pool goes on from another place.
	for atoms := len(v.tokens) - 1; atoms > 0; {
		key = mix(key)
		from := int(key % uint64(atoms))
		window := v.tokens[from:min(from+n+1, len(v.tokens))]
		fitting, _ := slices.BinarySearch(window, window[0]+n+1)
		to := from + fitting - 1
		dst = append(dst, v.pool[v.offsets[from]:v.offsets[to]]...)
		n -= v.tokens[to] - v.tokens[from]
		if to < atoms {
			break // what is left is shorter than the next atom
		}
	}
	return v.appendWords(dst, key, n)
}

// appendWords appends n words, of one token each, that depend only on key.
func (v *vocabulary) appendWords(dst []byte, key uint64, n int) []byte {
	for range n {
		key = mix(key)
		dst = append(dst, v.words[key%uint64(len(v.words))]...)
	}
	return dst
}

// mix is the SplitMix64 step.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func hash(s string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(s))
	return h.Sum64()
}
