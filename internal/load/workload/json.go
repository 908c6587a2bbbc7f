package workload

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// maxRowBytes has room for a request with several images.
const maxRowBytes = 64 << 20

// A rowLimit fails a row that never ends, before it has filled the memory.
type rowLimit struct {
	text io.Reader
	read int
}

func (l *rowLimit) reset() { l.read = 0 }

func (l *rowLimit) Read(p []byte) (int, error) {
	if l.read > maxRowBytes {
		return 0, errors.New("a row is larger than the limit of 64 MiB")
	}
	n, err := l.text.Read(p)
	l.read += n
	return n, err
}

// A rowSource returns the number and the text of the next row, or io.EOF.
type rowSource func() (row int, text string, err error)

// jsonRows reads the elements of an array, objects that are indented over several lines, or else lines.
func jsonRows(head []byte, text io.Reader) rowSource {
	limited := &rowLimit{text: text}
	firstLine, _, _ := bytes.Cut(head, []byte("\n"))
	if isArray := head[0] == '['; isArray || string(bytes.TrimSpace(firstLine)) == "{" {
		return jsonValues(limited, isArray)
	}
	lines := bufio.NewReaderSize(limited, headBytes)
	row := 0
	return func() (int, string, error) {
		for {
			limited.reset()
			line, err := lines.ReadString('\n')
			row++
			if err != nil && (!errors.Is(err, io.EOF) || line == "") {
				return 0, "", err
			}
			// Files that were joined have a byte order mark at the start of each.
			if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line != "" {
				return row, line, nil
			}
		}
	}
}

func jsonValues(text *rowLimit, inArray bool) rowSource {
	values := json.NewDecoder(text)
	if inArray {
		_, _ = values.Token() // the bracket has been seen
	}
	row := 0
	var value json.RawMessage
	return func() (int, string, error) {
		text.reset()
		row++
		var err error
		if inArray && !values.More() {
			if _, err = values.Token(); err == nil && values.More() {
				return 0, "", errors.New("more follows the end of its JSON array")
			} else if err == nil {
				return 0, "", io.EOF
			}
		} else {
			err = values.Decode(&value)
		}
		if _, ok := errors.AsType[*json.SyntaxError](err); ok {
			return 0, "", fmt.Errorf("record %d, after byte %d, is not valid JSON", row, values.InputOffset())
		}
		if errors.Is(err, io.ErrUnexpectedEOF) || inArray && errors.Is(err, io.EOF) {
			return 0, "", fmt.Errorf("it is cut short in record %d", row)
		}
		return row, string(value), err
	}
}

// isAgentX needs only the start of a trace, which may be hundreds of megabytes long.
func isAgentX(head []byte) bool {
	return head[0] == '{' &&
		(gjson.GetBytes(head, "hash_id_scope").Exists() || gjson.GetBytes(head, "requests").IsArray())
}

// startJSON takes the file's format from the first row that has one.
func (r *Reader) startJSON(next rowSource) error {
	const mostUnknownRows = 100
	roots := conversations{}
	read := func(row int, text string) []Request {
		requests := r.readObject(text, roots)
		for i := range requests {
			requests[i].Row = row
			if r.Format == ShareGPT {
				requests[i].Session = int64(row)
			}
		}
		return requests
	}
	for r.Format == "" {
		row, text, err := next()
		if errors.Is(err, io.EOF) || len(r.ahead) == mostUnknownRows {
			return errUnknownFormat
		}
		if err != nil {
			return fmt.Errorf("%w; %s", err, knownFormats)
		}
		if gjson.Valid(text) {
			object := gjson.Parse(text)
			r.Format = formatOf(object)
			r.Timed = r.Format.BlockTokens() > 0 && object.Get("timestamp").Exists()
		}
		r.add(read(row, text)...)
	}
	r.readRow = func() ([]Request, error) {
		row, text, err := next()
		if err != nil {
			return nil, err
		}
		return read(row, text), nil
	}
	return nil
}

// isSet takes null for absent, as a table that was saved as JSON has it.
func isSet(field gjson.Result) bool { return field.Type != gjson.Null }

func formatOf(object gjson.Result) Format {
	has := func(field string) bool { return isSet(object.Get(field)) }
	switch {
	case object.Get("conversations").IsArray():
		return ShareGPT
	case has("url") && object.Get("body").IsObject():
		return OpenAIBatch
	case object.Get("messages").IsArray():
		return Messages
	case has("prompt"):
		return Prompts
	case has("input_length") && has("parent_chat_id"):
		return Bailian
	case has("input_length"):
		return Mooncake
	}
	return ""
}

func (r *Reader) readObject(text string, roots conversations) []Request {
	if !utf8.ValidString(text) {
		return []Request{{LeftOut: notUTF8}}
	}
	if !gjson.Valid(text) {
		return []Request{{LeftOut: notJSON}}
	}
	object := gjson.Parse(text)
	switch r.Format {
	case ShareGPT:
		return shareGPTTurns(object)
	case OpenAIBatch:
		return []Request{batchLine(object)}
	case Messages, Prompts:
		return []Request{textLine(object)}
	case Mooncake, Bailian:
		return []Request{r.traceLine(object, roots)}
	}
	return []Request{{LeftOut: "of no known format"}}
}

// conversations has the first request of the conversation of each later turn, by their chat ids.
type conversations map[int64]int64

func (c conversations) session(id, parent int64) int64 {
	if parent < 0 {
		return id + 1
	}
	root, ok := c[parent]
	if !ok {
		root = parent
	}
	c[id] = root
	return root + 1
}

func (r *Reader) traceLine(object gjson.Result, roots conversations) Request {
	const input, output = "input_length", "output_length"
	request := lengths(input, object.Get(input).String(), output, object.Get(output).String())
	if !request.isRead() {
		return request
	}
	var ok bool
	if r.Timed {
		if request.At, ok = parseTime(object.Get("timestamp").String()); !ok {
			return Request{LeftOut: lacking("timestamp", "a number")}
		}
	}
	size := r.Format.BlockTokens()
	request.Blocks, ok = parseIDs(object.Get("hash_ids"))
	if !ok || request.Input > 0 && len(request.Blocks) > (request.Input+size-1)/size {
		return Request{LeftOut: lacking("hash_ids", fmt.Sprintf("a whole number for each %d tokens", size))}
	}
	if r.Format == Mooncake {
		request.At /= 1000
	} else if parent := object.Get("parent_chat_id"); isSet(parent) {
		request.Session = roots.session(object.Get("chat_id").Int(), parent.Int())
	}
	return request
}

func parseIDs(list gjson.Result) ([]int64, bool) {
	if !list.IsArray() {
		return nil, !isSet(list)
	}
	inner := strings.TrimSpace(list.Raw[1 : len(list.Raw)-1])
	if inner == "" {
		return nil, true
	}
	ids := make([]int64, 0, strings.Count(inner, ",")+1)
	for text := range strings.SplitSeq(inner, ",") {
		text = strings.TrimSuffix(strings.Trim(strings.TrimSpace(text), `"`), ".0")
		id, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			hash, err := strconv.ParseUint(text, 10, 64)
			if err != nil {
				return nil, false
			}
			id = int64(hash)
		}
		ids = append(ids, id)
	}
	return ids, true
}
