package workload_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"gpusweep/internal/load/workload"
	"gpusweep/internal/testrig"
)

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	testrig.Check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
	return path
}

func readAll(t *testing.T, text string) (requests []workload.Request) {
	t.Helper()
	r, err := workload.Open(write(t, t.TempDir(), "file", text))
	testrig.Check(t, err)
	defer r.Close()
	for {
		request, err := r.Next()
		if errors.Is(err, io.EOF) {
			return requests
		}
		testrig.Check(t, err)
		requests = append(requests, request)
	}
}

func TestFactsOfPublicFormats(t *testing.T) {
	dir := testrig.Shared(t, "workloads")
	text, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	testrig.Check(t, err)
	var expected struct {
		Files map[string]map[string]any
	}
	testrig.Check(t, json.Unmarshal(text, &expected))
	for name, want := range expected.Files {
		facts, err := workload.Describe(filepath.Join(dir, name), workload.Whole)
		testrig.Check(t, err)
		text, err := json.Marshal(facts)
		var got map[string]any
		testrig.Check(t, errors.Join(err, json.Unmarshal(text, &got)))
		delete(want, "real")
		for key, value := range want {
			if fact, ok := got[key]; !ok || fact != value {
				t.Errorf("%s: %s is %v, want %v", name, key, fact, value)
			}
		}
	}
}

func TestTablesAsUsersSaveThem(t *testing.T) {
	const plain = "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:17:03.5,4808,10\n2023-11-16 18:17:05,3,8\n"
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err := zipper.Write([]byte(plain))
	testrig.Check(t, errors.Join(err, zipper.Close()))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	testrig.Check(t, err)

	for name, text := range map[string]string{
		"plain":        plain,
		"gzip":         zipped.String(),
		"UTF-16":       wide,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"title":        "Our \"big\" day\n\n" + plain + ",,\n",
		"semicolons":   "Timestamp;Request tokens;Response tokens\n7,500;4.808;10\n9;3;8",
		"spaces":       "Timestamp;Request tokens;Response tokens\n999;4\u00a0808;10\n1 000,5;3;8",
		"thousands":    "response_tokens, request_tokens, timestamp\n10.0,\"4,808\",0\n8,3,1.5",
		"unsorted":     "Timestamp\tRequest tokens\tResponse tokens\n9\t3\t8\n7.5\t4808\t10",
	} {
		got := readAll(t, text)
		for i := range got {
			got[i].Row = 0
		}
		want := []workload.Request{{Input: 4808, Output: 10}, {At: 1.5, Input: 3, Output: 8}}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestTextIsKeptAsItIs(t *testing.T) {
	const question = `{"role":"user","content":"a\u00e9"}`
	for text, want := range map[string][]workload.Text{
		`{"prompt":"hi","output_tokens":7,"id":3}`: {{Prompt: `"hi"`, Settings: `"max_tokens":7,`, Bare: true}},
		`{"messages":[` + question + `,{"role":"assistant","content":"b"}],"tools":[1],"note":2}`: {
			{Messages: question, Settings: `"tools":[1],`},
		},
		`{"url":"/v1/completions","body":{"model":"x","stream":false,"prompt":"hi","echo":true}}`: {
			{Prompt: `"hi"`, Settings: `"echo":true,`},
		},
		`[{"conversations":[{"from":"human","value":"a\u00e9"},{"from":"gpt","value":"b"},` +
			`{"from":"human","value":"a\u00e9"},{"from":"gpt","value":"cd"}]}]`: {
			{Messages: question, ReplyBytes: 1},
			{Messages: question + `,{"role":"assistant","content":"b"},` + question, ReplyBytes: 2},
		},
	} {
		var got []workload.Text
		for _, r := range readAll(t, text) {
			got = append(got, *r.Text)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
}

func TestAMarkGoesBeforeAllText(t *testing.T) {
	for before, after := range map[string]string{
		`{"content": "a"},{"content":"b"}`: `{"content": "Xa"},{"content":"b"}`,
		`{"content":[{"text":"a"}]}`:       `{"content":[{"text":"Xa"}]}`,
		`{"content":[{"image_url":"a"}]}`:  `{"content":[{"type":"text","text":"X"},{"image_url":"a"}]}`,
		`{"content":null}`:                 `{"role":"system","content":"X"},{"content":null}`,
	} {
		if got := (workload.Text{Messages: before}).Marked("X").Messages; got != after {
			t.Errorf("%s became %s, want %s", before, got, after)
		}
	}
}

func TestRowsThatAreLeftOutAreCounted(t *testing.T) {
	path := write(t, t.TempDir(), "f",
		"oops\n{\"prompt\":\"a\"}\n\n{\"prompt\":1}\n{\"prompt\":\"\xff\"}\n{\"prompt\":\"cut")
	facts, err := workload.Describe(path, workload.Whole)
	testrig.Check(t, err)
	const want = "2 rows with invalid JSON (the first is row 1); 1 row where prompt is not text (row 4); " +
		"1 row not in UTF-8 (row 5)"
	if facts.Usable != 1 || facts.LeftOut.String() != want {
		t.Errorf("%d are usable, and these are left out: %s", facts.Usable, facts.LeftOut)
	}
}

func TestFilesThatAreRefused(t *testing.T) {
	const header = "TIMESTAMP,ContextTokens,GeneratedTokens\n"
	for text, want := range map[string]string{
		"":                            "it is empty",
		"a,b\nprivate,2\n":            "OpenAI batch",
		`{"private":1}`:               "ShareGPT",
		"Timestamp,Request tokens":    `no column "Response tokens"`,
		"a\rb\r":                      "carriage return",
		"PAR1":                        "Parquet",
		header:                        "no rows",
		header + "1/2/24 10:00,1,1":   "1 row where TIMESTAMP is not a time like",
		`[{"prompt":"private"}`:       "cut short in record 2",
		`[{"prompt":"a"}, {private}]`: "record 2, after byte",
		`[{"prompt":"a"}] [1]`:        "more follows",
		`{"input_length":64,"output_length":1,"hash_ids":[1,2]}`: "for each 512 tokens",
	} {
		_, err := workload.Describe(write(t, t.TempDir(), "f", text), workload.Whole)
		testrig.WantError(t, err, want)
		if strings.Contains(err.Error(), "private") {
			t.Errorf("the error quotes the file: %v", err)
		}
	}
}

func TestADatasetGivesItsLargestKnownFile(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "dataset_infos.json", `{"about":"`+strings.Repeat("x", 100)+`"}`)
	write(t, dir, ".cache/all.jsonl", strings.Repeat(`{"prompt":"a"}`+"\n", 9))
	write(t, dir, "test.jsonl", `{"prompt":"a"}`)
	want := write(t, dir, "data/train.jsonl", strings.Repeat(`{"prompt":"a"}`+"\n", 3))
	facts, err := workload.Describe(dir, 2)
	if err != nil || facts.Path != want || !facts.Partial || facts.Usable != 2 {
		t.Errorf("got %+v, %v", facts, err)
	}
}
