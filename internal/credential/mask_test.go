package credential

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpusweep/internal/testrig"
)

func declare(value string) Secrets { return OfHost(nil, []string{"NAME=" + value}, "") }

// inJSON returns a text as it stands between the quotes of a JSON string.
func inJSON(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted[1 : len(quoted)-1])
}

func TestSecretsAreMaskedInEveryEncoding(t *testing.T) {
	encodings := map[string]func(string) string{
		"as it is":       func(s string) string { return s },
		"JSON":           inJSON,
		"JSON in JSON":   func(s string) string { return inJSON(inJSON(s)) },
		"JSON as ASCII":  func(s string) string { return strings.ReplaceAll(inJSON(s), "é", `\u00E9`) },
		"query":          url.QueryEscape,
		"query in query": func(s string) string { return url.QueryEscape(url.QueryEscape(s)) },
		"path":           url.PathEscape,
		"path in JSON":   func(s string) string { return inJSON(url.PathEscape(s)) },
		"lower-case hex": func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "%2F", "%2f") },
		"password":       func(s string) string { return url.UserPassword("", s).String()[1:] },
		"HTML":           html.EscapeString,
		"shell":          func(s string) string { return strings.ReplaceAll(s, `'`, `'\''`) },
	}
	for _, secret := range []string{"Tr0ub4dor&3xyz", `a"b\c/d<e>f`, "it's a café+crème", `ends/with\`,
		"100%sure=yes"} {
		for name, encode := range encodings {
			encoded := encode(secret)
			want := "key " + strings.Repeat("*", len(encoded)) + " end"
			if got := declare(secret).Text("key " + encoded + " end"); got != want {
				t.Errorf("%s of %s: got %s", name, strconv.Quote(secret), got)
			}
		}
	}
}

func TestMaskedJSONIsStillJSON(t *testing.T) {
	for secret, text := range map[string]string{
		`ends/with\`:     `"ends/with\"`,
		"new-password":   "a\new-password",
		`"quoted"secret`: `say "quoted"secret"`,
	} {
		masked := declare(secret).Text(`"` + inJSON(text) + `"`)
		if !json.Valid([]byte(masked)) || !strings.Contains(masked, "********") {
			t.Errorf("masking %q in %q gave %s", secret, text, masked)
		}
	}
}

func TestWhatCountsAsASecret(t *testing.T) {
	environment := []string{
		"HF_TOKEN=hf_0123456789ab",
		"COUNT_TOKEN=123456789012",
		"SHORT_KEY=abcdefghij",
		"HOME=/home/somebody-else",
		"HTTPS_PROXY=http://alice:p%40ssw0rd!@proxy:3128",
	}
	s := OfHost(environment, []string{"LICENCE=very secret", "REGION=eu-1"}, "gsw_AGENTTOKEN")
	for text, hidden := range map[string]bool{
		"hf_0123456789ab":     true,
		"very secret":         true,
		"gsw_AGENTTOKEN":      true,
		"alice:p%40ssw0rd!":   true,
		"p@ssw0rd!":           true,
		"123456789012":        false,
		"abcdefghij":          false,
		"/home/somebody-else": false,
		"eu-1":                false,
		base64.StdEncoding.EncodeToString([]byte("alice:p@ssw0rd!")): true,
	} {
		want := text
		if hidden {
			want = strings.Repeat("*", len(text))
		}
		if got := s.Text(text); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestSecretsAreMaskedWhereverAChunkEnds(t *testing.T) {
	const log = "key Tr0ub4dor&3xyz, ?key=Tr0ub4dor%263xyz\n"
	const want = "key **************, ?key=****************\n"
	path := filepath.Join(t.TempDir(), "server.log")
	testrig.Check(t, os.WriteFile(path, []byte(log), 0o644))
	s := declare("Tr0ub4dor&3xyz")
	for cut := range int64(len(log)) {
		first, err := s.ReadPart(path, 0, cut)
		testrig.Check(t, err)
		second, err := s.ReadPart(path, cut, 100)
		testrig.Check(t, err)
		if got := string(first) + string(second); got != want {
			t.Errorf("cut at %d: got %q", cut, got)
		}
	}
	file, err := s.Open(path)
	testrig.Check(t, err)
	defer file.Close()
	if got, err := io.ReadAll(file); err != nil || string(got) != want {
		t.Errorf("read whole: got %q, %v", got, err)
	}
}

func TestParseSecrets(t *testing.T) {
	got, err := ParseSecrets("# the Hub\r\nexport HF_TOKEN=abc\r\n\nA = \"b c\"\nD='e=f'\n")
	if want := []string{"HF_TOKEN=abc", "A=b c", "D=e=f"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	_, err = ParseSecrets("A=b\nhf_bare-token\n")
	if err == nil || err.Error() != "line 2 is not NAME=VALUE" {
		t.Errorf("got the error %v", err)
	}
}
