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
		if rest = append(rest, before...); !found {
			return rest, lists
		}
		value, isKey := bytes.CutPrefix(skipSpace(after), []byte(":"))
		value, isList := bytes.CutPrefix(skipSpace(value), []byte("["))
		if isKey && isList {
			text, tail, closed := bytes.Cut(value, []byte("]"))
			if !closed {
				return append(rest, data[len(before):]...), lists
			}
			if ids, ok := recent.parse(text); ok {
				lists, data = append(lists, ids), tail
				rest = fmt.Appendf(rest, `"hash_ids@":%d `, len(lists))
				continue
			}
			rest, data = append(rest, data[len(before):len(data)-len(tail)]...), tail
			continue
		}
		rest, data = append(rest, `"hash_ids"`...), after
	}
}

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
	best, shared := -1, 0
	for i, old := range *r {
		if n := commonText(bytes.TrimRight(old.text, " \n\r\t"), text); n > shared {
			best, shared = i, n
		}
		if best == i && shared >= len(old.text)-64 {
			break // it is this conversation's
		}
	}
	var ids []int64
	from := 0
	if best >= 0 {
		old := (*r)[best]
		if whole := len(bytes.TrimRight(old.text, " \n\r\t")); shared == whole && len(text) > whole && text[whole] == ',' {
			// Nothing else will extend the old list, so the two can share memory.
			ids, from, *r = old.ids, whole+1, slices.Delete(*r, best, best+1)
		} else {
			from = bytes.LastIndexByte(text[:shared], ',') + 1
			ids = slices.Clip(old.ids[:bytes.Count(text[:from], []byte(","))])
		}
	}
	ids, ok := appendIDs(ids, text[from:])
	if ok {
		*r = slices.Insert((*r)[:min(len(*r), maxRecent-1)], 0, parsedList{text, ids})
	}
	return ids, ok
}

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
		if digits == 0 || digits > 18 || digits > 1 && text[0] == '0' {
			return nil, false
		}
		if ids, text = append(ids, id), skipSpace(text[digits:]); len(text) == 0 || text[0] != ',' {
			return ids, len(text) == 0
		}
		text = text[1:]
	}
}

func commonPrefix(a, b []int64) int {
	n := min(len(a), len(b))
	if n > 0 && &a[0] == &b[0] {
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
	packed, last := make([]byte, 0, len(ids)+4), int64(0)
	for _, id := range ids {
		packed, last = binary.AppendVarint(packed, id-last), id
	}
	return packed
}

func appendUnpacked(ids []int64, packed []byte) []int64 {
	for id := int64(0); len(packed) > 0; {
		step, n := binary.Varint(packed)
		id += step
		ids, packed = append(ids, id), packed[n:]
	}
	return ids
}
