package measure

import "bytes"

// Streamed describes how a reply's content arrived. Interactivity takes every
// token but one to have come after the first chunk, and this shows whether that held.
type Streamed struct {
	Chunks int `json:"chunks"`
	// WordChunks held one short word or sign, and so most likely one token.
	WordChunks int `json:"word_chunks,omitempty"`
	// BlankChunks held tokens without text, such as special ones.
	BlankChunks int `json:"blank_chunks,omitempty"`
	Bytes       int `json:"bytes"`
	FirstBytes  int `json:"first_chunk_bytes"`
	// WithheldTokens are reasoning tokens that the server counted and did not send.
	WithheldTokens int `json:"withheld_tokens,omitempty"`
}

// Add counts a chunk of content.
func (s *Streamed) Add(text []byte) {
	if s.Chunks == 0 {
		s.FirstBytes = len(text)
	}
	s.Chunks++
	s.Bytes += len(text)
	if len(text) == 0 {
		s.BlankChunks++
	} else if isOneWord(text) {
		s.WordChunks++
	}
}

func isOneWord(text []byte) bool {
	const longestWord = 12
	word := bytes.Trim(text, " ")
	if len(word) <= 1 {
		return true
	}
	if len(word) > longestWord {
		return false
	}
	for _, c := range word {
		isLetter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		isDigit := '0' <= c && c <= '9'
		if !isLetter && !isDigit {
			return false
		}
	}
	return true
}

// afterFirst estimates how many of a reply's tokens arrived after its first
// chunk. Where the text leaves doubt, the estimate errs on the high side.
func (s Streamed) afterFirst(tokens int) float64 {
	// Tokenizers make three or four bytes of most text a token.
	const fewestBytesPerToken = 2
	sent := float64(tokens - s.WithheldTokens)
	if s.BlankChunks > 0 {
		return sent - 1 // the text says nothing of how many tokens those held
	}
	laterBytes := float64(s.Bytes - s.FirstBytes)
	laterChunks := float64(s.Chunks - 1)
	if s.WordChunks == s.Chunks {
		return laterChunks // each chunk was one token
	}
	sent = min(sent, float64(s.Bytes)/fewestBytesPerToken)
	return max(sent*laterBytes/float64(s.Bytes), laterChunks)
}

// An overstatement sums up the replies whose interactivity came out too high.
type overstatement struct {
	replies int
	// tokens is their total length, and early is how much of it did not follow the first chunk.
	tokens, early float64
}

// A reply's interactivity is too high if both this share of its tokens and this many did not follow the first chunk.
const (
	leastEarlyShare  = 0.1
	leastEarlyTokens = 6
)

func isEarly(early, tokens float64) bool {
	return early >= max(leastEarlyShare*tokens, leastEarlyTokens)
}

func overstatementOf(records []Record) overstatement {
	var o overstatement
	silent := mostlySilent(records)
	for i := range records {
		r := &records[i]
		tokens := float64(r.OutputTokens)
		early := r.heldTokens(silent)
		if r.Streamed.Chunks > 0 {
			early = min(early+tokens-r.Streamed.afterFirst(r.OutputTokens), tokens)
		}
		if isEarly(early, tokens) {
			o.replies++
			o.tokens += tokens
			o.early += early
		}
	}
	return o
}
