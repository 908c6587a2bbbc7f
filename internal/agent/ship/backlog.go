package ship

import (
	"bytes"
	"cmp"
	"slices"

	"gpusweep/internal/journal"
)

// A part is a range of a log or an artifact that the orchestrator does not have yet.
type part struct {
	file       string
	start, end int64
	// gap is how many bytes before start are left out, because they would not be kept.
	gap int64
}

func (p part) length() int64 { return p.end - p.start }

// partsToSend returns what the orchestrator would keep of a file, beyond what it has stored.
// The end of a long file is not known before its attempt has ended, so it waits for that.
func partsToSend(file string, stored, size int64, ended bool) (parts []part) {
	const kept = journal.KeptAtEachEnd
	if stored >= size {
		return nil
	}
	if size <= 2*kept {
		return []part{{file: file, start: stored, end: size}}
	}
	if stored < kept {
		parts = append(parts, part{file: file, start: stored, end: kept})
		stored = kept
	}
	if ended {
		start := max(stored, size-kept)
		parts = append(parts, part{file: file, start: start, end: size, gap: start - stored})
	}
	return parts
}

// withinBudget chooses some bytes of a backlog to send now. The files with the least
// to send go first, so that a result or a kernel log never queues behind a flood.
func withinBudget(backlog []part, budget int64) (chosen []part) {
	left := map[string]int64{}
	for _, p := range backlog {
		left[p.file] += p.length()
	}
	shortestFirst := func(a, b part) int { return cmp.Compare(left[a.file], left[b.file]) }
	for _, p := range slices.SortedStableFunc(slices.Values(backlog), shortestFirst) {
		if budget == 0 {
			break
		}
		p.end = min(p.end, p.start+budget)
		budget -= p.length()
		chosen = append(chosen, p)
	}
	return chosen
}

// A journalProgress is how far the agent's journal has got.
type journalProgress struct {
	size int64
	// sizeWhileOpen leaves out the line that closes the attempt, if there is one yet.
	sizeWhileOpen int64
	// ended says that the attempt's end is in the journal.
	ended bool
}

func progressOf(data []byte) journalProgress {
	progress := journalProgress{size: int64(len(data))}
	for line := range bytes.Lines(data) {
		events, _ := journal.Parse(line) // the orchestrator reports a damaged line
		for _, event := range events {
			progress.ended = progress.ended || event.End != nil
			if event.Empty {
				return progress
			}
		}
		progress.sizeWhileOpen += int64(len(line))
	}
	return progress
}
