package vllm

const (
	fnvOffset = 14695981039346656037
	fnvPrime  = 1099511628211

	vocabularySize = 1 << 30
	maxTokenLen    = 8
)

// appendTokens tokenizes text as a byte-pair tokenizer roughly would: a token
// is an optional space and then a short run of one kind of character.
func appendTokens(ids []int, text string) []int {
	for start := 0; start < len(text); {
		body := start
		if text[start] == ' ' && start+1 < len(text) {
			body++
		}
		end := body + 1
		for end < len(text) && end-start < maxTokenLen && kind(text[end]) == kind(text[body]) {
			end++
		}
		h := uint64(fnvOffset)
		for _, c := range []byte(text[start:end]) {
			h = (h ^ uint64(c)) * fnvPrime
		}
		ids = append(ids, int((h>>8)%vocabularySize))
		start = end
	}
	return ids
}

func kind(c byte) byte {
	switch {
	case c|0x20 >= 'a' && c|0x20 <= 'z', c >= 0x80:
		return 'a'
	case c >= '0' && c <= '9':
		return '0'
	case c <= ' ':
		return ' '
	}
	return '.'
}

type message struct{ Role, Content string }

// applyTemplate tokenizes a conversation, with two markers and a role round each message.
func applyTemplate(messages []message) (ids []int) {
	const opening, closing = 1, 2
	for _, m := range messages {
		ids = append(ids, opening)
		ids = appendTokens(ids, m.Role)
		ids = appendTokens(ids, m.Content)
		ids = append(ids, closing)
	}
	return appendTokens(append(ids, opening), "assistant")
}

// blockHashes identifies each whole block by everything up to its end.
func blockHashes(ids []int, blockSize int) []uint64 {
	hashes := make([]uint64, 0, len(ids)/blockSize)
	h := uint64(fnvOffset)
	for i, id := range ids {
		h = (h ^ uint64(id)) * fnvPrime
		if (i+1)%blockSize == 0 {
			hashes = append(hashes, h)
		}
	}
	return hashes
}
