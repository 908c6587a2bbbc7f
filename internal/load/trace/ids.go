package trace

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
)

// Block ids are over 99% of a corpus, and nearly every list of them repeats an
// earlier one and adds a little. So they are read apart from the rest, by
// comparing text, and only what is new is parsed or stored.

// An idList is the hash_ids that liftIDs leaves.
type idList []int64

func (l *idList) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*[]int64)(l)) != nil {
		return fmt.Errorf("hash_ids must be a list of 64-bit integers, not %.40s", data)
	}
	return nil
}

// liftIDs returns a trace's text with each plain list of ids replaced by its
// number. The key cannot be found inside a string, where its quotes would be escaped.
func liftIDs(data []byte) (rest []byte, lists []idList) {
	var recent recentLists
	for {
		before, after, found := bytes.Cut(data, []byte(`"hash_ids"`))
		rest = append(rest, before...)
		if !found {
			return rest, lists
		}
		member := data[len(before):]
		value, isKey := bytes.CutPrefix(skipSpace(after), []byte(":"))
		value, isList := bytes.CutPrefix(skipSpace(value), []byte("["))
		if !isKey || !isList {
			rest = append(rest, `"hash_ids"`...)
			data = after
			continue
		}
		text, tail, closed := bytes.Cut(value, []byte("]"))
		if !closed {
			return append(rest, member...), lists
		}
		if ids, isPlain := recent.parse(text); isPlain {
			lists = append(lists, ids)
			rest = fmt.Appendf(rest, `"hash_ids@":%d `, len(lists))
		} else {
			rest = append(rest, member[:len(member)-len(tail)]...)
		}
		data = tail
	}
}

// restoreIDs gives each entry the list that liftIDs took out of it. It reports false for a number that has no list.
func restoreIDs(entries []*entry, lists []idList) bool {
	for _, e := range entries {
		switch {
		case e == nil:
		case e.Lifted < 0 || e.Lifted > len(lists) || !restoreIDs(e.Requests, lists):
			return false
		case e.Lifted > 0:
			e.IDs = lists[e.Lifted-1]
		}
	}
	return true
}

func skipSpace(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\n' || text[0] == '\r' || text[0] == '\t') {
		text = text[1:]
	}
	return text
}

// recentLists holds the last list of each of a few interleaved conversations, the latest first.
type recentLists []parsedList

type parsedList struct {
	text []byte
	ids  []int64
}

const maxRecent = 8

// parse reads what is between a list's brackets, or reports that it is not plain.
func (r *recentLists) parse(text []byte) (idList, bool) {
	known, rest := r.reuse(text)
	ids, ok := appendIDs(known, rest)
	if !ok {
		return nil, false
	}
	kept := (*r)[:min(len(*r), maxRecent-1)]
	*r = slices.Insert(kept, 0, parsedList{text, ids})
	return ids, true
}

// reuse returns the ids that a list starts with and that are parsed already, and the text after them.
func (r *recentLists) reuse(text []byte) (ids []int64, rest []byte) {
	i, shared := r.closest(text)
	if i < 0 {
		return nil, text
	}
	old := (*r)[i]
	extendsOld := shared == len(old.trimmed()) && len(text) > shared && text[shared] == ','
	if extendsOld {
		// Once it is forgotten, nothing else will extend the old list, so the two can share memory.
		*r = slices.Delete(*r, i, i+1)
		return old.ids, text[shared+1:]
	}
	wholeIDs := text[:bytes.LastIndexByte(text[:shared], ',')+1]
	count := bytes.Count(wholeIDs, []byte(","))
	return slices.Clip(old.ids[:count]), text[len(wholeIDs):]
}

// closest returns the list whose text starts most like some text, or -1, and how many bytes they share.
func (r recentLists) closest(text []byte) (index, shared int) {
	const nearlyAll = 64 // a list that matches up to its last few ids is this conversation's
	index = -1
	for i, old := range r {
		n := commonText(old.trimmed(), text)
		if n <= shared {
			continue
		}
		index = i
		shared = n
		if shared >= len(old.text)-nearlyAll {
			break
		}
	}
	return index, shared
}

func (l parsedList) trimmed() []byte { return bytes.TrimRight(l.text, " \n\r\t") }

// commonText counts the bytes that two texts start with, in long steps first.
func commonText(a, b []byte) (n int) {
	for _, step := range []int{4096, 64, 1} {
		for n+step <= min(len(a), len(b)) && bytes.Equal(a[n:n+step], b[n:n+step]) {
			n += step
		}
	}
	return n
}

// appendIDs reads one or more whole numbers of up to 18 digits.
func appendIDs(ids []int64, text []byte) ([]int64, bool) {
	ids = slices.Grow(ids, bytes.Count(text, []byte(","))+1)
	for {
		text = skipSpace(text)
		var id int64
		digits := 0
		for ; digits < len(text) && text[digits]-'0' <= 9; digits++ {
			id = id*10 + int64(text[digits]-'0')
		}
		if digits == 0 || digits > 18 || (digits > 1 && text[0] == '0') {
			return nil, false
		}
		ids = append(ids, id)
		text = skipSpace(text[digits:])
		if len(text) == 0 || text[0] != ',' {
			return ids, len(text) == 0
		}
		text = text[1:]
	}
}

func commonPrefix(a, b []int64) int {
	n := min(len(a), len(b))
	if n > 0 && &a[0] == &b[0] { // one extends the other in the same memory
		return n
	}
	for i := range n {
		if a[i] != b[i] {
			return i
		}
	}
	return n
}

// pack stores ids as their differences, which are mostly 1.
func pack(ids []int64) []byte {
	packed := make([]byte, 0, len(ids)+4)
	var last int64
	for _, id := range ids {
		packed = binary.AppendVarint(packed, id-last)
		last = id
	}
	return packed
}

func appendUnpacked(ids []int64, packed []byte) []int64 {
	for id := int64(0); len(packed) > 0; {
		step, n := binary.Varint(packed)
		id += step
		ids = append(ids, id)
		packed = packed[n:]
	}
	return ids
}
