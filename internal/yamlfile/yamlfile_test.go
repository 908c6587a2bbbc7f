package yamlfile_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpusweep/internal/testrig"
	"gpusweep/internal/yamlfile"
)

type settings struct {
	Name    string            `yaml:"name,required"`
	Count   int               `yaml:"count"`
	Enabled bool              `yaml:"enabled"`
	Wait    time.Duration     `yaml:"wait"`
	Parts   []settings        `yaml:"parts"`
	Sizes   yamlfile.Map[int] `yaml:"sizes"`
}

func decode(text string) (settings, yamlfile.Problems) {
	return yamlfile.Decode[settings](yamlfile.New("f.yaml", []byte(text)))
}

func TestSpellings(t *testing.T) {
	for text, want := range map[string]settings{
		"name: 1.10":                                       {Name: "1.10"},
		"\ufeffname: a\r\ncount: 1_000\r\n":                {Name: "a", Count: 1000},
		"\xff\xfen\x00a\x00m\x00e\x00:\x00 \x00a\x00":      {Name: "a"},
		"---\n{name: a, enabled: Yes}\n---\n":              {Name: "a", Enabled: true},
		"{name: a, count: ~, wait: 90s}":                   {Name: "a", Wait: 90 * time.Second},
		"{<<: [{name: a}, {name: b, count: 1}], count: 2}": {Name: "a", Count: 2},
	} {
		got, problems := decode(text)
		if diff := cmp.Diff(want, got); diff != "" || problems != nil {
			t.Errorf("%q: %v\n%s", text, problems, diff)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "f.yaml:1: the file is empty",
		"count: 1":                         `f.yaml:1:1: missing field "name"`,
		"names: a":                         `f.yaml:1:1: unknown field "names"; did you mean "name"?`,
		"name: a\nname: b":                 `f.yaml:2:1: duplicate key "name"; it is first set on line 1`,
		"name: a\ncount: 010":              "f.yaml:2:8: expected a whole number",
		"name: a\nsizes:\n\tb: 1":          "f.yaml:3: not valid YAML",
		"name: a\n---\nname: b":            "f.yaml:2: a second YAML document",
		"name: a\ncount: *n":               "f.yaml:2: not valid YAML: unknown anchor",
		"name: caf\xe9":                    "f.yaml:1: this line is not UTF-8",
		`name: "a\0"`:                      "f.yaml:1:7: expected text",
		"name: a\nparts: &p [{parts: *p}]": "64 levels",
	} {
		_, problems := decode(text)
		if len(problems) != 1 {
			t.Errorf("%q has the problems %v, want one", text, problems)
			continue
		}
		testrig.WantText(t, problems.Error(), want)
	}
}

func TestAliasesCannotMultiplyALongText(t *testing.T) {
	text := "name: a\nparts: [&p {name: " + strings.Repeat("x", 1<<20) + "}" + strings.Repeat(", *p", 40) + "]"
	file := yamlfile.File{Name: "f.yaml", Content: text}
	var reader yamlfile.Reader
	testrig.Check(t, reader.Decode(file, new(settings)).Err())
	testrig.WantError(t, reader.Decode(file, new(settings)).Err(), "64 MiB of text")
}

func TestLongMessagesKeepBothEnds(t *testing.T) {
	var problems yamlfile.Problems
	problems.Notef("the key %s is wrong; remove it", strings.Repeat("é", 1<<20))
	testrig.WantText(t, problems.Error(), "the key é", "é is wrong; remove it")
	if size := len(problems.Error()); size > 4100 {
		t.Errorf("the message is %d bytes long", size)
	}
}
