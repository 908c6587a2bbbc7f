package ship

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/bus"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/testrig"
)

const kept = journal.KeptAtEachEnd

func TestPartsToSend(t *testing.T) {
	const huge = 1 << 30
	tests := []struct {
		name         string
		stored, size int64
		ended        bool
		want         []part
	}{
		{"all stored", 100, 100, true, nil},
		{"a file that is kept whole", 10, 2 * kept, false, []part{{start: 10, end: 2 * kept}}},
		{"the start of a long file", 10, huge, false, []part{{start: 10, end: kept}}},
		{"the end of a long file waits", kept, huge, false, nil},
		{"both ends", 0, huge, true, []part{{end: kept}, {start: huge - kept, end: huge, gap: huge - 2*kept}}},
		{"some of the middle is stored", kept + 5, huge, true,
			[]part{{start: huge - kept, end: huge, gap: huge - 2*kept - 5}}},
		{"some of the end is stored", huge - 5, huge, true, []part{{start: huge - 5, end: huge}}},
	}
	for _, test := range tests {
		if got := partsToSend("", test.stored, test.size, test.ended); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %+v, want %+v", test.name, got, test.want)
		}
	}
}

// A receiver takes chunks by the orchestrator's rule, and notes how much it had when the attempt ended and closed.
type receiver struct {
	sizes                    map[string]int64
	received, atEnd, atClose int64
	hadResultAtEnd           bool
}

func (r *receiver) take(_ context.Context, chunk bus.Chunk) (bus.Receipt, error) {
	if chunk.Offset-chunk.Gap != r.sizes[chunk.File] {
		return bus.Receipt{Next: r.sizes[chunk.File]}, nil
	}
	r.sizes[chunk.File] = chunk.Offset + int64(len(chunk.Data))
	if chunk.File != journal.Agent {
		r.received += int64(len(chunk.Data))
		return bus.Receipt{Next: r.sizes[chunk.File]}, nil
	}
	events, _ := journal.Parse(chunk.Data)
	for _, event := range events {
		if event.End != nil {
			r.atEnd = r.received
			r.hadResultAtEnd = r.sizes[journal.ResultFile] > 0
		}
		if event.Empty {
			r.atClose = r.received
		}
	}
	return bus.Receipt{Next: r.sizes[chunk.File]}, nil
}

// endedAttempt returns the shipper of a closed attempt with files of some sizes.
func endedAttempt(t *testing.T, sizes map[string]int64) (*Shipper, *receiver) {
	dir := rundir.Dir(t.TempDir())
	testrig.Check(t, os.Mkdir(dir.Path(rundir.OutputDir), 0o755))
	for name, size := range sizes {
		testrig.Check(t, os.WriteFile(dir.Path(rundir.OutputDir, name), nil, 0o644))
		testrig.Check(t, os.Truncate(dir.Path(rundir.OutputDir, name), size))
	}
	testrig.Check(t, journal.Append(dir.Path(journal.Agent),
		journal.Event{End: journal.Failed(job.StageServer, "it died")}))
	testrig.Check(t, journal.Append(dir.Path(journal.Agent), journal.Event{Empty: true}))
	r := &receiver{sizes: map[string]int64{}}
	return New(Config{Dir: dir, Send: r.take, SetUnshipped: func(int64) {}}), r
}

func TestEndDoesNotWaitForAHugeLogOfWhichOnlyTheKeptIsShipped(t *testing.T) {
	s, r := endedAttempt(t, map[string]int64{"a-flood.log": 1 << 30, journal.ResultFile: 100})
	testrig.Check(t, s.CatchUp(t.Context()))
	if r.atEnd != roundBudget || !r.hadResultAtEnd {
		t.Errorf("the end came after %d bytes, want %d with the result among them: %+v", r.atEnd, roundBudget, r)
	}
	if want := int64(2*kept + 100); r.atClose != want || r.received != want {
		t.Errorf("the attempt closed after %d bytes of %d, want %d", r.atClose, r.received, want)
	}
	if got := r.sizes["a-flood.log"]; got != 1<<30 {
		t.Errorf("the log is stored up to %d, which is not its end", got)
	}
}

func TestSmallLogsAreCompleteWhenTheEndArrives(t *testing.T) {
	s, r := endedAttempt(t, map[string]int64{journal.ServerLog: 1 << 20, journal.RunnerLog: 5})
	testrig.Check(t, s.CatchUp(t.Context()))
	if want := int64(1<<20 + 5); r.atEnd != want {
		t.Errorf("the end came after %d bytes, want %d", r.atEnd, want)
	}
}

func TestEverythingIsShippedAgainAfterTheDatabaseIsRestored(t *testing.T) {
	s, r := endedAttempt(t, map[string]int64{journal.ServerLog: 1000})
	testrig.Check(t, s.CatchUp(t.Context()))
	clear(r.sizes)
	testrig.Check(t, journal.Append(s.Dir.Path(journal.Runner), journal.Event{Stage: job.StageCleanup}))
	testrig.Check(t, s.CatchUp(t.Context()))
	clear(r.sizes)
	testrig.Check(t, journal.Append(s.Dir.Path(journal.Runner), journal.Event{Stage: job.StageCleanup}))
	testrig.Check(t, s.CatchUp(t.Context()))
	if r.sizes[journal.ServerLog] != 1000 || r.sizes[journal.Agent] != rundir.FileSize(s.Dir.Path(journal.Agent)) {
		t.Errorf("the orchestrator has %v", r.sizes)
	}
}

func TestHalfALineOfAJournalWaits(t *testing.T) {
	s, r := endedAttempt(t, nil)
	const whole = `{"stage":"server"}` + "\n"
	testrig.Check(t, os.WriteFile(s.Dir.Path(journal.Runner), []byte(whole+strings.TrimSpace(whole)), 0o644))
	testrig.Check(t, s.CatchUp(t.Context()))
	if got := r.sizes[journal.Runner]; got != int64(len(whole)) {
		t.Errorf("%d bytes were shipped, want %d", got, len(whole))
	}
}
