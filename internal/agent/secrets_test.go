package agent

import (
	"os"
	"path/filepath"
	"testing"

	"gpusweep/internal/testrig"
)

func TestSecretsAreMaskedWhereverAChunkEnds(t *testing.T) {
	t.Setenv("HF_TOKEN", "hf_0123456789ab")
	t.Setenv("COUNT_TOKEN", "123456789012")
	const log, want = "token hf_0123456789ab, 123456789012\n", "token ***************, 123456789012\n"
	path := filepath.Join(t.TempDir(), "server.log")
	testrig.Check(t, os.WriteFile(path, []byte(log), 0o644))
	s := new(agent).newShipper("", "")
	for cut := range int64(len(log)) {
		got := ""
		for _, span := range [][2]int64{{0, cut}, {cut, int64(len(log))}} {
			data, err := s.read(path, span[0], span[1])
			testrig.Check(t, err)
			got += string(data)
		}
		if got != want {
			t.Errorf("cut at %d: shipped %q", cut, got)
		}
	}
}
