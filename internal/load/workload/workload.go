// Package workload reads the files in which users bring their own traffic: traces of lengths, and real text. It
// tells the formats apart by their content, and streams a file of any size in bounded memory. No error or fact
// of this package quotes a file's text.
package workload

// A Format is a kind of workload file.
type Format string

// The formats. The first four are traces of lengths, and the next four hold text.
const (
	Mooncake    Format = "mooncake"
	Azure       Format = "azure"
	BurstGPT    Format = "burstgpt"
	Bailian     Format = "bailian"
	ShareGPT    Format = "sharegpt"
	OpenAIBatch Format = "openai-batch"
	Prompts     Format = "prompts"
	Messages    Format = "messages"
	// AgentX is a corpus of agent conversations. It is only recognised here, and package trace reads it.
	AgentX Format = "agentx"
)

const knownFormats = `the formats are:
  Mooncake       JSONL of timestamp, input_length, output_length and hash_ids
  Bailian        the same, with chat_id and parent_chat_id
  Azure          CSV of TIMESTAMP, ContextTokens and GeneratedTokens
  BurstGPT       CSV of Timestamp, Request tokens and Response tokens
  ShareGPT       JSON of conversations, each a list of from and value
  OpenAI batch   JSONL of url and body
  prompts        JSONL of prompt
  messages       JSONL of messages
  AgentX         traces of id, block_size and requests`

// HasText reports whether the format holds real text, and not lengths.
func (f Format) HasText() bool {
	return f == ShareGPT || f == OpenAIBatch || f == Prompts || f == Messages
}

// BlockTokens is how many tokens of a prompt each hash id stands for, or 0 if the format has no ids.
func (f Format) BlockTokens() int {
	switch f {
	case Mooncake:
		return 512
	case Bailian:
		return 16
	}
	return 0
}

// A Request is one request of a workload, or a row that gives none.
type Request struct {
	// Row is the line of the file, or the place in a JSON array, from 1.
	Row int
	// LeftOut says why the row cannot be sent, if it cannot.
	LeftOut Reason
	// Session is the same for the turns of one conversation, and is 0 for a request that is part of none.
	Session int64

	// At is the recorded time, in seconds after the first request.
	At float64
	// Input and Output are the recorded lengths in tokens. With Text, Output is only a ceiling, or 0.
	Input, Output int
	// Blocks identifies each Format.BlockTokens of the prompt. The last block may be partial.
	Blocks []int64

	Text *Text
}

// A Reason is why a row is left out, worded to follow a number of rows.
type Reason string

// The reasons that have no more to say.
const (
	noTokens    Reason = "with no input or no output tokens"
	notJSON     Reason = "with invalid JSON"
	notUTF8     Reason = "not in UTF-8"
	noReply     Reason = "with no user's turn that has a reply"
	noQuestion  Reason = "with nothing to reply to"
	otherRoute  Reason = "for a route other than the two for completions"
	unknownRole Reason = "with a turn from an unknown speaker"
)

// lacking is the reason for a row with a field that is absent or unreadable.
func lacking(field, want string) Reason { return Reason("where " + field + " is not " + want) }

// isRead reports whether the row was understood, even if it is not worth sending.
func (r *Request) isRead() bool { return r.LeftOut == "" || r.LeftOut == noTokens }
