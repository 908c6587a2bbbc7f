package runner

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
	"gpusweep/internal/testrig"
)

func TestCappedLog(t *testing.T) {
	const full = "\ngpusweep: this log has reached 10 B; up to 12 B of its end follows when the attempt ends\n"
	leftOut := func(n int) string { return fmt.Sprintf("\ngpusweep: %d bytes are left out here\n", n) }
	endless := strings.Repeat("x", 10+longestLine)
	for name, tc := range map[string]struct{ text, want string }{
		"short":        {"one\ntwo", "one\ntwo"},
		"the end fits": {"one\ntwo\nthree\nfour\nfive\n", "one\ntwo\nthree\n" + full + "four\nfive\n"},
		"cut between lines": {
			"one\ntwo\nthree\n" + strings.Repeat("more\n", 100) + "crash",
			"one\ntwo\nthree\n" + full + leftOut(495) + "more\ncrash",
		},
		"a line without limit": {endless + "-----and the end.", endless + full + leftOut(5) + "and the end."},
	} {
		for _, size := range []int{1, 7, 1 << 20} {
			var got bytes.Buffer
			log := cappedLog{dest: &got, head: 10, tail: 12}
			for chunk := range slices.Chunk([]byte(tc.text), size) {
				_, err := log.Write(chunk)
				testrig.Check(t, err)
			}
			testrig.Check(t, log.Flush())
			testrig.Check(t, log.Flush())
			if got.String() != tc.want {
				t.Errorf("%s, in writes of %d: got %.300q, want %.300q", name, size, got.String(), tc.want)
			}
		}
	}
}

func TestFloodOfOutputKeepsItsStartAndEnd(t *testing.T) {
	const flood = `echo launch; yes "$(printf %01000d 0)" | head -c 100000000; echo; echo crash; exit 1`
	p := plan.Plan{
		Member: alone(shellService("server", job.RoleAgg, flood)), Workload: plan.Workload{Kind: plan.NoLoad},
	}
	r := newTestRun(t, p)
	testrig.WantText(t, r.execute(t.Context()).Failure.Message, "the server died")

	// A script's server writes its own log, which is copied.
	scripts := filepath.Join(t.TempDir(), "script.log")
	testrig.Check(t, os.WriteFile(scripts, []byte("launch\n"+strings.Repeat("0123456\n", 8<<20)+"crash\n"), 0o644))
	testrig.Check(t, r.keep(scripts))

	for _, name := range []string{"server.log", "script.log"} {
		log := r.readLog(t, name)
		if !strings.HasPrefix(log, "launch\n") || !strings.HasSuffix(log, "\ncrash\n") {
			t.Errorf("%s starts with %.20q and ends with %q", name, log, log[len(log)-20:])
		}
		if len(log) > logHead+logTail+longestLine {
			t.Errorf("%s has %d bytes", name, len(log))
		}
	}
}

func (r *run) readLog(t *testing.T, name string) string {
	t.Helper()
	r.flushLogs()
	text, err := os.ReadFile(r.dir.Path(rundir.OutputDir, name))
	testrig.Check(t, err)
	return string(text)
}
