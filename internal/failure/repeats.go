package failure

import "hash/maphash"

const (
	// exactLines is how many lines of a log are weighed in full before any is taken for a repeat.
	exactLines = 2000
	// maxShapes bounds the memory that repeats uses.
	maxShapes = 4096
)

var shapeSeed = maphash.MakeSeed()

// repeats remembers which signature fitted each shape of line. A failing server prints the same few errors
// for every request, and parsing them all again would make a large log take minutes.
type repeats struct {
	weighed int
	byShape map[uint64]*signature // nil where no signature fitted
	buffer  []byte
}

func (r *repeats) note(line []byte, sig *signature) {
	r.weighed++
	if r.weighed <= exactLines {
		return
	}
	if r.byShape == nil || len(r.byShape) >= maxShapes {
		r.byShape = map[uint64]*signature{}
	}
	r.byShape[r.shape(line)] = sig
}

func (r *repeats) lookUp(line []byte) (sig *signature, known bool) {
	if r.byShape == nil {
		return nil, false
	}
	sig, known = r.byShape[r.shape(line)]
	return sig, known
}

// shape hashes a lower-case line without the words that have a digit in them, such as times and request ids.
func (r *repeats) shape(line []byte) uint64 {
	kept := r.buffer[:0]
	wordStart := 0
	hasDigit := false
	for _, c := range line {
		switch {
		case '0' <= c && c <= '9':
			kept = kept[:wordStart]
			hasDigit = true
		case 'a' <= c && c <= 'z':
			if !hasDigit {
				kept = append(kept, c)
			}
		default:
			kept = append(kept, c)
			wordStart = len(kept)
			hasDigit = false
		}
	}
	r.buffer = kept
	return maphash.Bytes(shapeSeed, kept)
}
