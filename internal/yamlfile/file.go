// Package yamlfile reads the YAML that people write by hand. It is strict
// about meaning (unknown fields, repeated keys, wrong types), lenient about
// spelling (YAML 1.1 booleans and integers, anchors, merge keys, a BOM), and
// reports every problem at once with its file, line and column.
package yamlfile

import (
	"io"
	"os"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxSize is the largest file accepted, in bytes.
const MaxSize = 8 << 20

// A File is a named text. The name appears in error messages.
type File struct {
	Name    string `json:"name" minLength:"1" maxLength:"1024" doc:"The file's name, which error messages use"`
	Content string `json:"content" doc:"The file's text"`
}

// Read loads a file from disk as UTF-8.
func Read(path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return File{}, err
	}
	file := New(path, data)
	return file, file.checkText().Err()
}

// New returns a file with some bytes as its text.
func New(name string, data []byte) File { return File{Name: name, Content: fromUTF16(data)} }

// fromUTF16 decodes what PowerShell's redirection writes, and leaves anything
// else alone.
func fromUTF16(data []byte) string {
	if len(data) < 2 || len(data) > MaxSize || data[0] != 0xff || data[1] != 0xfe {
		return string(data)
	}
	units := make([]uint16, 0, len(data)/2)
	for i := 2; i+1 < len(data); i += 2 {
		units = append(units, uint16(data[i])|uint16(data[i+1])<<8)
	}
	return string(utf16.Decode(units))
}

func (f File) checkText() Problems {
	if len(f.Content) > MaxSize {
		return Problems{{Pos{File: f.Name}, "the file is larger than the limit of 8 MiB"}}
	}
	n := 0
	for line := range strings.Lines(f.Content) {
		n++
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return Problems{{Pos{File: f.Name, Line: n}, "this line is not UTF-8 text; save the file as UTF-8"}}
		}
	}
	return nil
}
