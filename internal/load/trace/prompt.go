package trace

import "slices"

// Role is who a chat message is from.
type Role string

// The roles of a replayed conversation.
const (
	System    Role = "system"
	User      Role = "user"
	Assistant Role = "assistant"
)

// A Message is the blocks From to To of a prompt.
type Message struct {
	Role     Role
	From, To int

	turn int // that added it
}

// A Prompt is the shape of one request: block ids grouped into messages, and
// then Filler tokens at the end of the last message.
type Prompt struct {
	Blocks   []int64
	Messages []Message
	Filler   int

	turns int // applied so far
}

// Seek moves the prompt forward to a turn of its stream.
func (p *Prompt) Seek(s *Stream, turn, blockSize int) {
	for p.turns <= turn {
		p.cut(s.Turns[p.turns].keep)
		p.extend(s, blockSize)
	}
}

// cut keeps the first n blocks, cutting mid-message if need be.
func (p *Prompt) cut(n int) {
	p.Blocks = p.Blocks[:n]
	p.Messages = slices.DeleteFunc(p.Messages, func(m Message) bool { return m.From >= n || m.From == m.To })
	if len(p.Messages) > 0 {
		p.Messages[len(p.Messages)-1].To = n
	}
}

func (p *Prompt) extend(s *Stream, blockSize int) {
	turn := &s.Turns[p.turns]
	p.Blocks = appendUnpacked(p.Blocks, turn.fresh)
	p.Filler = turn.In - len(p.Blocks)*blockSize
	// A turn starts with the reply to the one before, or with the system prompt.
	lead := Message{Assistant, turn.keep, turn.keep + turn.assistant, p.turns}
	if p.turns == 0 {
		lead = Message{System, 0, min(s.systemBlocks, len(p.Blocks)), 0}
	}
	if lead.To > lead.From {
		p.Messages = append(p.Messages, lead)
	}
	if lead.To < len(p.Blocks) || p.Filler > 0 || !p.hasUser() {
		p.Messages = append(p.Messages, Message{User, lead.To, len(p.Blocks), p.turns})
	}
	p.turns++
}

func (p *Prompt) hasUser() bool {
	return slices.ContainsFunc(p.Messages, func(m Message) bool { return m.Role == User })
}

// compose turns a chain into turns, and decides which blocks stand for the
// previous reply. Every prompt must end with a user message.
func (s *Stream) compose(requests []*entry, blockSize int) {
	var p Prompt
	var previous []int64
	s.Turns = make([]Turn, len(requests))
	for i, r := range requests {
		blocks := r.IDs[:min(len(r.IDs), *r.In/blockSize)]
		keep := commonPrefix(previous, blocks)
		previous = blocks
		turn := &s.Turns[i]
		*turn = Turn{
			Start: r.start(), End: r.end(), In: *r.In, Out: *r.Out, HitBlocks: r.hits, Blocks: len(r.IDs),
			keep: keep, fresh: pack(blocks[keep:]),
		}
		p.cut(keep)
		room := len(blocks) - keep
		if *r.In == len(blocks)*blockSize {
			room-- // with no filler, the user message needs a block
		}
		switch {
		case !p.hasUser(): // no reply can come before the first question
		case room >= 0:
			turn.assistant = min(ceilDiv(s.Turns[i-1].Out, blockSize), room)
		case p.Messages[len(p.Messages)-1].Role == Assistant:
			// This turn adds nothing, so its last block must have been the
			// user's all along.
			last := &p.Messages[len(p.Messages)-1]
			last.To--
			s.Turns[last.turn].assistant = last.To - last.From
			p.Messages = append(p.Messages, Message{User, last.To, keep, last.turn})
		}
		p.extend(s, blockSize)
	}
}
