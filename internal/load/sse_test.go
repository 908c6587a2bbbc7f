package load

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gpusweep/internal/measure"
	"gpusweep/internal/testrig"
)

const (
	role     = `{"choices":[{"delta":{"role":"assistant","content":null}}]}`
	thinking = `{"choices":[{"delta":{"reasoning":"hm"}}]}`
	text     = `{"choices":[{"delta":{"content":"many tokens at once"}}]}`
	toolCall = `{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"{"}}]}}]}`
	finish   = `{"choices":[{"delta":{},"finish_reason":"length"}],"usage":null,"error":null}`
	counts   = `{"choices":[],"usage":{"prompt_tokens":50,"completion_tokens":21}}`
)

func saying(content string) string { return strings.Replace(text, `"many tokens at once"`, content, 1) }

func ending(reason string) string { return strings.Replace(finish, `"length"`, reason, 1) }

// aSecondApart delivers one event per virtual second.
type aSecondApart []string

func (events *aSecondApart) Read(p []byte) (int, error) {
	if len(*events) == 0 {
		return 0, io.EOF
	}
	time.Sleep(time.Second)
	n := copy(p, "data: "+(*events)[0]+"\r\n\r\n")
	*events = (*events)[1:]
	return n, nil
}

func TestReadStream(t *testing.T) {
	for _, tc := range []struct {
		name       string
		events     aSecondApart
		ttft, e2el float64
		failure    string
	}{
		{"role and finish are not content", aSecondApart{role, text, text, finish, counts, "[DONE]"}, 2, 3, ""},
		{"reasoning and tool calls are", aSecondApart{role, thinking, text, toolCall, counts, "[DONE]"}, 2, 4, ""},
		{"nor is an empty or null text",
			aSecondApart{text, saying(`"\""`), saying(`""`), saying(`null`), counts, "[DONE]"}, 1, 2, ""},
		{"a chunk that only looks like the last", aSecondApart{text, saying(`"a"b"`)}, 0, 0, "malformed"},
		{"an error inside a 200", aSecondApart{text, `{"error":{"type":"InternalServerError","message":"dead"}}`,
			counts, "[DONE]"}, 0, 0, "InternalServerError: dead"},
		{"an abort", aSecondApart{text, ending(`"abort"`), counts, "[DONE]"}, 0, 0, "finish reason abort"},
		{"a timeout", aSecondApart{text, ending(`"timeout"`), counts, "[DONE]"}, 0, 0, "finish reason timeout"},
		{"an object as the reason", aSecondApart{text, ending(`{"type":"abort"}`), counts, "[DONE]"}, 0, 0, "abort"},
		{"an unknown reason", aSecondApart{text, ending(`"eos_token"`), counts, "[DONE]"}, 1, 1, ""},
		{"a bare error", aSecondApart{text, `{"object":"error","message":"dead"}`, counts, "[DONE]"}, 0, 0, "dead"},
		{"an error field", aSecondApart{text + "\n\nerror: {\"message\":\"full\"}", counts, "[DONE]"}, 0, 0, "full"},
		{"an error event", aSecondApart{text + "\n\nevent: error\ndata: gone", counts, "[DONE]"}, 0, 0, "gone"},
		{"without data", aSecondApart{text + "\n\nevent: error", counts, "[DONE]"}, 0, 0, "an error event"},
		{"cut short", aSecondApart{text, counts}, 0, 0, "ended before [DONE]"},
		{"no usage", aSecondApart{text, "[DONE]"}, 0, 0, "no usage"},
		{"no content", aSecondApart{role, counts, "[DONE]"}, 0, 0, "no content"},
		{"not JSON", aSecondApart{`{"choices":[`}, 0, 0, "malformed"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := measure.Record{Start: time.Now(), RequestedOutput: 21}
				switch err := readStream(&tc.events, &r, func(float64) {}); {
				case (err != nil) != (tc.failure != ""):
					t.Errorf("error %v, want %q", err, tc.failure)
				case err != nil:
					testrig.WantError(t, err, tc.failure)
				case r.TTFT != tc.ttft || r.E2EL != tc.e2el || r.InputTokens != 50 || r.OutputTokens != 21:
					t.Errorf("got %+v, want ttft %v, e2el %v and the usage's token counts", r, tc.ttft, tc.e2el)
				}
			})
		})
	}
}

func FuzzReadStream(f *testing.F) {
	f.Add("data: " + text + "\n\ndata: " + counts + "\n\ndata: [DONE]\n\n")
	f.Fuzz(func(t *testing.T, body string) {
		r := measure.Record{Start: time.Now(), RequestedOutput: 2}
		if readStream(strings.NewReader(body), &r, func(float64) {}) == nil &&
			(!strings.Contains(body, "[DONE]") || r.E2EL < r.TTFT) {
			t.Errorf("accepted %q as %+v", body, r)
		}
	})
}
