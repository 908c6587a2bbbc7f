package journal_test

import (
	"os"
	"path/filepath"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/testrig"
)

func TestParseCountsWhatIsNotAnEvent(t *testing.T) {
	for name, c := range map[string]struct {
		text            string
		events, damaged int
	}{
		"a line still being written":   {`{"stage":"server"}` + "\n" + `{"stage":"wor`, 1, 0},
		"text":                         {"no space left\n" + `{"empty":true}` + "\n", 1, 1},
		"a pass without a measurement": {`{"end":{"state":"succeeded"}}` + "\n", 0, 1},
		"a failure without a cause":    {`{"end":{"state":"failed"}}` + "\n", 0, 1},
		"a state that is no end":       {`{"end":{"state":"lost"}}` + "\n", 0, 1},
		"a cancel":                     {`{"end":{"state":"cancelled"}}` + "\n", 1, 0},
		"a field of a later release":   {`{"stage":"server","novel":1}` + "\n", 1, 0},
	} {
		if events, damaged := journal.Parse([]byte(c.text)); len(events) != c.events || damaged != c.damaged {
			t.Errorf("%s: %d events and %d damaged lines, want %d and %d", name, len(events), damaged, c.events,
				c.damaged)
		}
	}
}

func TestEventSurvivesAnEarlierWriteThatWasCutShort(t *testing.T) {
	path := filepath.Join(t.TempDir(), journal.Agent)
	testrig.Check(t, os.WriteFile(path, []byte(`{"stage":"server"}`+"\n"+`{"stage":"work`), 0o644))
	testrig.Check(t, journal.Append(path, journal.Event{End: journal.Failed(job.StageServer, "the disk is full")}))
	latest, err := journal.Read(path)
	testrig.Check(t, err)
	if latest.Stage != job.StageServer || latest.End == nil || latest.Empty {
		t.Errorf("the journal reads as %+v", latest)
	}
}
