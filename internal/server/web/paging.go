package web

import (
	"fmt"
	"net/url"
	"strconv"

	"github.com/dustin/go-humanize"
)

// pageRows is how many rows a table shows at once.
const pageRows = 200

// A pager says which part of a list is shown, and links to the rest. The template "pager" draws it.
type pager struct {
	// Summary is empty if the whole list is shown.
	Summary        string
	Previous, Next string
}

// A paging is the parameter that holds a list's offset, and the rest of the page's query, which its links keep.
type paging struct {
	query url.Values
	param string
	// noun names the items, and anchor is the id of their heading.
	noun, anchor string
	size         int
}

// offset returns how many items to pass over. Text that is not a number means none.
func (p paging) offset() int {
	offset, err := strconv.ParseUint(p.query.Get(p.param), 10, 31)
	if err != nil {
		return 0
	}
	return int(offset)
}

// offsetWithin is offset for a list of a known length. Past the end, it is that of the last page.
func (p paging) offsetWithin(total int) int {
	if p.offset() < total {
		return p.offset()
	}
	return max(total-1, 0) / p.size * p.size
}

// of returns the pager of a list of a known length.
func (p paging) of(total int) pager {
	first := p.offsetWithin(total)
	end := min(first+p.size, total)
	result := p.between(first, end, end < total)
	if result.Summary != "" {
		result.Summary += " of " + humanize.Comma(int64(total))
	}
	return result
}

// between returns the pager for the items from first up to end, and says whether more follow.
func (p paging) between(first, end int, more bool) pager {
	var result pager
	if first > 0 {
		result.Previous = p.link(max(first-p.size, 0))
	}
	if more {
		result.Next = p.link(end)
	}
	if end > first && (first > 0 || more) {
		result.Summary = fmt.Sprintf("%s %s to %s", p.noun, humanize.Comma(int64(first+1)), humanize.Comma(int64(end)))
	}
	return result
}

func (p paging) link(offset int) string {
	return "?" + withParam(p.query, p.param, strconv.Itoa(offset)).Encode() + "#" + p.anchor
}

// pageOf returns the items that the query asks for.
func pageOf[T any](items []T, p paging) ([]T, pager) {
	first := p.offsetWithin(len(items))
	return items[first:min(first+p.size, len(items))], p.of(len(items))
}

// withParam returns a copy of a query in which a parameter has a value, or is absent if that is empty.
func withParam(query url.Values, name, value string) url.Values {
	changed := url.Values{}
	for other := range query {
		changed.Set(other, query.Get(other))
	}
	changed.Set(name, value)
	if value == "" {
		changed.Del(name)
	}
	return changed
}

// A tab is one of the links that filter a list. The template "tabs" draws them.
type tab struct {
	Name, Link string
	Current    bool
}
