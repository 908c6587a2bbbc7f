package load

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpusweep/internal/load/trace"
	"gpusweep/internal/testrig"
)

// recorded lasted one second when it was recorded.
func recorded(start int, ids ...int) string {
	return fmt.Sprintf(`{"type":"n","t":%d,"api_time":1,"in":%d,"out":9,"hash_ids":%s}`, start, 8*len(ids),
		strings.ReplaceAll(fmt.Sprint(ids), " ", ","))
}

func subagent(start int, requests ...string) string {
	return fmt.Sprintf(`{"type":"subagent","t":%d,"agent_id":"a","requests":[%s]}`, start, strings.Join(requests, ","))
}

func parse(t *testing.T, id string, entries ...string) *trace.Trace {
	t.Helper()
	tr, err := trace.Parse(fmt.Appendf(nil, `{"id":%q,"block_size":8,"requests":[%s]}`, id, strings.Join(entries, ",")))
	testrig.Check(t, err)
	return tr
}

// drain runs a phase in virtual time, and returns what was sent as
// "seconds stream#turn" and the time at the end.
func drain(s *schedule, now time.Duration, latency func(call) time.Duration) ([]string, time.Duration) {
	var sent []string
	var flying []call // with due reused for when each ends
	for !s.drained() {
		slices.SortStableFunc(flying, func(a, b call) int { return int(a.due - b.due) })
		if len(flying) > 0 && flying[0].due <= s.wake() {
			now = flying[0].due
			s.finish(flying[0], now, false)
			flying = flying[1:]
			continue
		}
		now = max(now, s.wake())
		for _, c := range s.take(now) {
			sent = append(sent, fmt.Sprintf("%g %s#%d", now.Seconds(), c.stream.Name, c.turn))
			c.due = now + latency(c)
			flying = append(flying, c)
		}
	}
	return sent, now
}

func takes(d time.Duration) func(call) time.Duration { return func(call) time.Duration { return d } }

func whole(corpus ...*trace.Trace) source { return func(int) []*trace.Trace { return corpus } }

// fromStart returns a measuring schedule whose lanes play their traces whole.
func fromStart(duration time.Duration, corpus ...*trace.Trace) *schedule {
	s := &schedule{corpus: whole(corpus...)}
	for lane := range corpus {
		s.lanes = append(s.lanes, s.nextPlay(lane, func(*trace.Trace) float64 { return 0 }))
	}
	s.measure(0, duration)
	return s
}

func TestMeasuredPhase(t *testing.T) {
	for _, tc := range []struct {
		name     string
		entries  []string
		duration time.Duration
		want     string
	}{
		{
			"delays count from the live response, and a drained lane starts over",
			[]string{recorded(0, 1), recorded(4, 1, 2)}, 8,
			"0 x#0, 5 x#1, 7 x#0",
		},
		{
			"an idle run skips ahead after ten seconds",
			[]string{recorded(0, 1), recorded(9000, 1, 2)}, 13,
			"0 x#0, 12 x#1",
		},
		{
			"the root waits for its subagent",
			[]string{recorded(0, 1), subagent(2, recorded(2, 7), recorded(3, 7, 8)), recorded(4, 1, 2)}, 7,
			"0 x#0, 2 x::sa:a#0, 4 x::sa:a#1, 6 x#1",
		},
		{
			"a fork that overlapped its anchor goes out beside it",
			[]string{recorded(0, 1), recorded(2, 1, 2), recorded(2, 1, 3), recorded(3, 1, 2, 4)}, 6,
			"0 x#0, 3 x#1, 3 x::fa:000#0, 5 x#2",
		},
	} {
		sent, _ := drain(fromStart(tc.duration*time.Second, parse(t, "x", tc.entries...)), 0, takes(2*time.Second))
		if got := strings.Join(sent, ", "); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", tc.name, got, tc.want)
		}
	}
}

func TestIdleTreeSkipsAheadWhileOthersAreBusy(t *testing.T) {
	s := fromStart(400*time.Second, parse(t, "idle", recorded(0, 1), recorded(9000, 1, 2)),
		parse(t, "busy", recorded(0, 1)))
	sent, _ := drain(s, 0, func(c call) time.Duration { return time.Duration(1+999*c.stream.play.lane) * time.Second })
	if !slices.Contains(sent, "301 idle#1") {
		t.Errorf("sent %q, want the second turn 300 s after the first ended", sent)
	}
}

func TestPrimeWarmAndHandOver(t *testing.T) {
	var entries []string
	var ids []int
	for i := range 21 {
		ids = append(ids, i)
		entries = append(entries, recorded(5*i, ids...))
	}
	// Lane 0 of this id draws 0.35, so it starts 42.5 s into the 100 s.
	s := newSchedule(whole(parse(t, "trace_0187", entries...)), 1, "run")
	primers, now := drain(s, 0, takes(time.Second))
	s.warm(now, 2)
	warmup, now := drain(s, now, takes(time.Second))
	s.measure(now, 6*time.Second)
	measured, _ := drain(s, now, takes(time.Second))
	want := [][]string{{"0 trace_0187#8"}, {"1 trace_0187#9", "2 trace_0187#10"},
		{"3 trace_0187#11", "8 trace_0187#12"}}
	if diff := cmp.Diff(want, [][]string{primers, warmup, measured}); diff != "" {
		t.Error(diff)
	}
}

func TestOverflowEndsThePlayAndTheNextHasANewMarker(t *testing.T) {
	s := fromStart(time.Minute, parse(t, "x", recorded(0, 1), recorded(2, 1, 2), subagent(3, recorded(3, 7))))
	first := s.take(0)[0]
	s.finish(first, time.Second, true)
	next := s.take(time.Second)[0]
	if next.turn != 0 || next.stream.play.marker == first.stream.play.marker {
		t.Errorf("next is turn %d with marker %s after %s", next.turn, next.stream.play.marker,
			first.stream.play.marker)
	}
}

func TestEveryTurnOfRealTracesIsSentOnce(t *testing.T) {
	corpus, err := trace.Load(t.Context(), testrig.Shared(t, "replay", "traces"))
	testrig.Check(t, err)
	for _, tr := range corpus {
		s := fromStart(3*time.Hour, tr)
		first, sent := s.lanes[0], map[string]int{}
		drain(s, 0, func(c call) time.Duration {
			if c.stream.play == first {
				sent[fmt.Sprint(c.stream.Name, "#", c.turn)]++
			}
			return 3 * time.Second
		})
		if len(sent) != tr.Requests {
			t.Errorf("%s: sent %d of %d requests", tr.ID, len(sent), tr.Requests)
		}
		for name, n := range sent {
			if n != 1 {
				t.Errorf("%s was sent %d times", name, n)
			}
		}
	}
}

func TestStartDrawsMatchNumPy(t *testing.T) {
	for _, v := range testrig.ReadJSON[struct {
		Vectors []struct {
			Trace      string `json:"trace_id"`
			Seed, Lane int
			Seed64     uint64 `json:",string"`
			U          float64
		}
	}](t, testrig.Shared(t, "replay", "start_positions.json")).Vectors {
		if got := numpyUniform(v.Seed64); got != v.U {
			t.Errorf("seed %d drew %v, want %v", v.Seed64, got, v.U)
		}
		if got := startDraw(v.Trace, v.Lane); v.Seed == 42 && got != v.U {
			t.Errorf("%s on lane %d drew %v, want %v", v.Trace, v.Lane, got, v.U)
		}
	}
}
