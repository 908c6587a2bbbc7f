package trace

import (
	"fmt"
	"slices"
)

// buildStreams builds the trace's streams and the dependencies between them.
func (t *Trace) buildStreams(r *recording) {
	chains := split(slices.DeleteFunc(slices.Clone(r.Requests), (*entry).subagent))
	root := chains[0]
	streams := t.addAgent(r.ID, "::fa:", chains, r.preamble)
	for i := 1; i < len(chains); i++ {
		fork := chains[i]
		anchor := max(anchorOf(root, fork[0]), 0)
		streams[i].Spawn = spawnOf(root, anchor, latestEnd(fork))
	}
	for _, e := range r.Requests {
		if !e.subagent() || len(e.Requests) == 0 {
			continue
		}
		anchor := anchorOf(root, e)
		if anchor < 0 {
			continue // nothing could have spawned it
		}
		end := latestEnd(e.Requests)
		if e.DurationMS != nil {
			end = e.start() + *e.DurationMS/1000
		}
		for _, s := range t.addAgent(r.ID+"::sa:"+e.AgentID, ":fa:", split(e.Requests), e.preamble) {
			s.Spawn = spawnOf(root, anchor, end)
		}
	}
	t.timeSpawns()
	t.StreamCount = len(t.Streams)
	t.RootTurns = len(root)
}

// addAgent adds the streams of one agent: its main chain and its forks.
func (t *Trace) addAgent(name, forkInfix string, chains [][]*entry, p preamble) []*Stream {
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
	added := t.Streams[base:]
	for _, s := range added {
		for i, other := range added {
			if other != s {
				s.await(other, base+i)
			}
		}
	}
	return added
}

// await makes each turn wait for those of other that had ended by its start.
func (s *Stream) await(other *Stream, index int) {
	done := 0
	for i := range s.Turns {
		turn := &s.Turns[i]
		before := done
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

// spawnOf ties a child to its anchor, and to the first root turn that began after the child had ended.
func spawnOf(root []*entry, anchor int, childEnd float64) Spawn {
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
	root := t.Streams[0]
	children := t.Streams[1:]
	began := map[Spawn]float64{}
	for _, s := range children {
		if first, ok := began[s.Spawn]; !ok || s.Turns[0].Start < first {
			began[s.Spawn] = s.Turns[0].Start
		}
	}
	for _, s := range children {
		from := began[s.Spawn]
		anchor := root.Turns[s.Spawn.Anchor]
		if from < anchor.End-epsilon {
			from = anchor.Start
			s.Spawn.Overlaps = true
		}
		s.Spawn.Offset = max(s.Turns[0].Start-from, 0)
	}
}
