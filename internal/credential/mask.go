package credential

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxEscapeLength is the most bytes that one escaped character takes: four bytes, each percent-encoded twice.
const maxEscapeLength = 20

// maxNameDistance is how many characters of quotes, keys and markup may stand between a name and its value.
const maxNameDistance = 48

// Secrets masks some values, however they are escaped. The zero value masks nothing.
type Secrets struct {
	// patterns each have one group, which is what they mask.
	patterns []*regexp.Regexp
	// longest is the most bytes that any of the patterns can match.
	longest int
}

// Masking returns the Secrets that mask some credentials. A value that could as well be
// an ordinary word or number is masked only where it follows its name.
func Masking(credentials []Credential) Secrets {
	var s Secrets
	for _, c := range credentials {
		if c.isDistinctive() {
			c.Name = ""
		}
		s.add(c.Name, c.Value)
	}
	return s
}

// add masks a value where it follows a name, or everywhere if the name is empty.
func (s *Secrets) add(name, value string) {
	var source strings.Builder
	length := 0
	if name != "" {
		fmt.Fprintf(&source, `%s(?s:.){1,%d}?`, regexp.QuoteMeta(name), maxNameDistance)
		length = len(name) + maxNameDistance*utf8.UTFMax
	}
	source.WriteString("(")
	for _, r := range value {
		if isAlphanumeric(r) {
			source.WriteRune(r)
			length++
		} else {
			source.WriteString("(?:" + strings.Join(escapesOf(r), "|") + ")")
			length += maxEscapeLength
		}
	}
	source.WriteString(")")
	pattern := regexp.MustCompile(source.String())
	if name == "" {
		pattern.Longest()
	}
	s.patterns = append(s.patterns, pattern)
	s.longest = max(s.longest, length)
}

// Empty reports whether there is nothing to mask.
func (s Secrets) Empty() bool { return len(s.patterns) == 0 }

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// escapesOf returns patterns for the ways in which programs write a character. Encoders
// differ in which characters they escape, so each is matched by itself. Two layers are
// allowed for, as when a line of JSON is quoted in a journal, or one URL holds another.
func escapesOf(r rune) []string {
	var percent, hex, unicode strings.Builder
	for _, b := range []byte(string(r)) {
		fmt.Fprintf(&percent, `%%(?:25)?(?i:%02x)`, b)
		fmt.Fprintf(&hex, `\\{1,2}x(?i:%02x)`, b)
	}
	for _, unit := range utf16.Encode([]rune{r}) {
		fmt.Fprintf(&unicode, `\\{1,2}u(?i:%04x)`, unit)
	}
	const htmlEntity = `(?:&|\\u0026)#?\w{2,6};`
	escapes := []string{percent.String(), hex.String(), unicode.String(), htmlEntity}

	switch r {
	case '\\':
		return append(escapes, `\\`, `\\{2}`, `\\{4}`) // three would take half of the next escape
	case ' ':
		escapes = append(escapes, `\+`, `(?i:%2b)`)
	case '\t':
		escapes = append(escapes, `\\{1,2}t`)
	case '\'':
		escapes = append(escapes, `'\\{1,2}''`, `'\\?"'\\?"'`) // inside a shell's single quotes
	}
	return append(escapes, `\\{0,3}`+regexp.QuoteMeta(string(r)))
}

// Mask overwrites the secrets in place, so that offsets stay those of the file.
func (s Secrets) Mask(data []byte) {
	// All are found first, since one secret may hold another.
	var spans [][]int
	for _, pattern := range s.patterns {
		spans = append(spans, pattern.FindAllSubmatchIndex(data, -1)...)
	}
	for _, span := range spans {
		// A backslash before the mask would make an escape that JSON does not have.
		start := len(bytes.TrimRight(data[:span[2]], `\`))
		for i := start; i < span[3]; i++ {
			data[i] = '*'
		}
	}
}

// Text returns a text with its secrets masked.
func (s Secrets) Text(text string) string {
	data := []byte(text)
	s.Mask(data)
	return string(data)
}

// A maskedFile reads a file with its secrets masked.
type maskedFile struct {
	file    *os.File
	secrets Secrets
}

// ReadAt implements io.ReaderAt. It reads a margin at each side too, to catch a secret that lies across either end.
func (m maskedFile) ReadAt(p []byte, offset int64) (int, error) {
	before := int(min(int64(m.secrets.longest), offset))
	window := make([]byte, before+len(p)+m.secrets.longest)
	n, err := m.file.ReadAt(window, offset-int64(before))
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	m.secrets.Mask(window[:n])
	copied := copy(p, window[min(before, n):n])
	if copied < len(p) {
		return copied, io.EOF
	}
	return copied, nil
}

// Open returns the whole of a file, masked.
func (s Secrets) Open(path string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(maskedFile{file, s}, 0, math.MaxInt64), file}, nil
}

// ReadPart returns up to length bytes of a file, masked.
func (s Secrets) ReadPart(path string, offset, length int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, length)
	n, err := maskedFile{file, s}.ReadAt(data, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}

// A Writer masks what passes through it, even a secret that lies across two writes.
type Writer struct {
	Secrets Secrets
	To      io.Writer
	// held is the end of what has been written, which may be the start of a secret.
	held []byte
}

// Write implements io.Writer.
func (w *Writer) Write(p []byte) (int, error) {
	w.held = append(w.held, p...)
	// Waiting for twice the margin keeps many small writes from each searching all of it.
	if len(w.held) <= 2*w.Secrets.longest {
		return len(p), nil
	}
	return len(p), w.pass(len(w.held) - w.Secrets.longest)
}

// Close writes what has been held back. It does not close To.
func (w *Writer) Close() error { return w.pass(len(w.held)) }

func (w *Writer) pass(n int) error {
	if n == 0 {
		return nil
	}
	w.Secrets.Mask(w.held)
	_, err := w.To.Write(w.held[:n])
	w.held = append(w.held[:0], w.held[n:]...)
	return err
}
