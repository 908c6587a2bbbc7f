package trace

import (
	"fmt"
	"slices"
)

// plant builds the trace's streams and the dependencies between them.
func (t *Trace) plant(r *recording) {
	chains := split(slices.DeleteFunc(slices.Clone(r.Requests), (*entry).subagent))
	root := chains[0]
	for i, s := range t.addFamily(r.ID, "::fa:", chains, r.preamble)[1:] {
		fork := chains[i+1]
		s.Spawn = tie(root, max(anchorOf(root, fork[0]), 0), latestEnd(fork))
	}
	for _, e := range r.Requests {
		if !e.subagent() || len(e.Requests) == 0 {
			continue
		}
		anchor, end := anchorOf(root, e), latestEnd(e.Requests)
		if anchor < 0 {
			continue // nothing could have spawned it
		}
		if e.DurationMS != nil {
			end = e.start() + *e.DurationMS/1000
		}
		for _, s := range t.addFamily(r.ID+"::sa:"+e.AgentID, ":fa:", split(e.Requests), e.preamble) {
			s.Spawn = tie(root, anchor, end)
		}
	}
	t.timeSpawns()
	t.StreamCount, t.RootTurns = len(t.Streams), len(root)
}

// addFamily adds the streams of one agent: its main chain and its forks.
func (t *Trace) addFamily(name, forkInfix string, chains [][]*entry, p preamble) []*Stream {
	base := len(t.Streams)
	system := ceilDiv(p.ToolTokens+p.SystemTokens, t.BlockSize)
	for i, c := range chains {
		s := &Stream{Name: name}
		if i > 0 {
			s.Name = fmt.Sprintf("%s%s%03d", name, forkInfix, i-1)
		}
		if i == 0 || commonPrefix(c[0].IDs, chains[0][0].IDs) >= system {
			s.systemBlocks = system
		}
		s.compose(c, t.BlockSize)
		t.Streams = append(t.Streams, s)
	}
	family := t.Streams[base:]
	for _, s := range family {
		for i, other := range family {
			if other != s {
				s.await(other, base+i)
			}
		}
	}
	return family
}

// await makes each turn wait for those of other that had ended by its start.
func (s *Stream) await(other *Stream, index int) {
	done := 0
	for i := range s.Turns {
		turn, before := &s.Turns[i], done
		for n := done; n < len(other.Turns) && other.Turns[n].Start < turn.Start; n++ {
			if other.Turns[n].End <= turn.Start+epsilon {
				done = n + 1
			}
		}
		if done > before {
			turn.After = append(turn.After, Barrier{index, done})
		}
	}
}

// anchorOf returns the last root turn before e in the file, or -1.
func anchorOf(root []*entry, e *entry) int {
	anchor := -1
	for i, r := range root {
		if r.position < e.position && (anchor < 0 || r.position > root[anchor].position) {
			anchor = i
		}
	}
	return anchor
}

func tie(root []*entry, anchor int, childEnd float64) Spawn {
	for i := anchor + 1; i < len(root); i++ {
		if root[i].start() >= childEnd-epsilon {
			return Spawn{Anchor: anchor, Join: i}
		}
	}
	return Spawn{Anchor: anchor, Join: NoJoin}
}

func latestEnd(requests []*entry) float64 {
	end := requests[0].end()
	for _, r := range requests {
		end = max(end, r.end())
	}
	return end
}

// timeSpawns sets when each child starts. Children with one anchor and one
// join were launched together, and keep their spacing.
func (t *Trace) timeSpawns() {
	root, children := t.Streams[0], t.Streams[1:]
	began := map[Spawn]float64{}
	for _, s := range children {
		if first, ok := began[s.Spawn]; !ok || s.Turns[0].Start < first {
			began[s.Spawn] = s.Turns[0].Start
		}
	}
	for _, s := range children {
		from, anchor := began[s.Spawn], root.Turns[s.Spawn.Anchor]
		if from < anchor.End-epsilon {
			from, s.Spawn.Overlaps = anchor.Start, true
		}
		s.Spawn.Offset = max(s.Turns[0].Start-from, 0)
	}
}
