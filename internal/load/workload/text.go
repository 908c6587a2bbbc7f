package workload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A Text is a request of real text, as pieces of its JSON.
type Text struct {
	// Messages is a chat's messages, without the brackets around them. A text completion has Prompt instead.
	Messages string
	// Prompt is a JSON string.
	Prompt string
	// Settings is the request's other members, such as its tools and its limit, each followed by a comma.
	Settings string
	// Bare says that the file gave only a prompt, and did not say which route it is for.
	Bare bool
	// ReplyBytes is the size of the reply that the file has recorded, or 0.
	ReplyBytes int
}

// Marked returns the text with a mark at its very start, which makes all of it new to a
// server's cache. Texts with the same mark share the prefixes that they did. The mark must need no escaping.
func (t Text) Marked(mark string) Text {
	if t.Prompt != "" {
		t.Prompt = `"` + mark + t.Prompt[1:]
		return t
	}
	for _, path := range []string{"content", "content.0.text"} {
		if first := gjson.Get(t.Messages, path); first.Type == gjson.String && first.Index > 0 {
			t.Messages = t.Messages[:first.Index+1] + mark + t.Messages[first.Index+1:]
			return t
		}
	}
	if parts := gjson.Get(t.Messages, "content"); parts.Get("0").Exists() && parts.Index > 0 {
		part := `{"type":"text","text":"` + mark + `"},`
		t.Messages = t.Messages[:parts.Index+1] + part + t.Messages[parts.Index+1:]
		return t
	}
	t.Messages = `{"role":"system","content":"` + mark + `"},` + t.Messages
	return t
}

var (
	// limitFields limit a reply's length, each overriding those before it.
	limitFields = []string{"output_tokens", "max_tokens", "max_completion_tokens"}
	// clientFields are set by the client that sends a request.
	clientFields = []string{"model", "stream", "stream_options", "messages", "prompt", "output_tokens"}
	// lineSettings are the fields of a line of prompts or messages that belong to its request.
	// Its other fields are the user's own notes, which a server may refuse.
	lineSettings = strings.Fields("max_tokens max_completion_tokens tools tool_choice parallel_tool_calls " +
		"response_format temperature top_p top_k min_p seed stop frequency_penalty presence_penalty " +
		"repetition_penalty reasoning_effort chat_template_kwargs ignore_eos min_tokens")
)

func batchLine(line gjson.Result) Request {
	body := line.Get("body")
	isSetting := func(string) bool { return true }
	switch route := strings.TrimSuffix(line.Get("url").String(), "/"); {
	case strings.HasSuffix(route, "/chat/completions"):
		return withSettings(chat(body.Get("messages"), false), body, isSetting)
	case strings.HasSuffix(route, "/completions"):
		return withSettings(completion(body.Get("prompt")), body, isSetting)
	}
	return Request{LeftOut: otherRoute}
}

func textLine(line gjson.Result) Request {
	isSetting := func(field string) bool { return slices.Contains(lineSettings, field) }
	if messages := line.Get("messages"); isSet(messages) {
		return withSettings(chat(messages, true), line, isSetting)
	}
	r := withSettings(completion(line.Get("prompt")), line, isSetting)
	if r.Text != nil {
		r.Text.Bare = true
	}
	return r
}

func completion(prompt gjson.Result) Request {
	if prompt.Type != gjson.String || prompt.Str == "" {
		return Request{LeftOut: lacking("prompt", "text")}
	}
	return Request{Text: &Text{Prompt: prompt.Raw}}
}

// chat makes a request of some messages. A record of a whole exchange ends with the reply, which is not sent.
func chat(list gjson.Result, dropReply bool) Request {
	messages := list.Array()
	if !list.IsArray() || slices.ContainsFunc(messages, func(m gjson.Result) bool { return !m.Get("role").Exists() }) {
		return Request{LeftOut: lacking("messages", "a list of roles and contents")}
	}
	for dropReply && len(messages) > 0 && messages[len(messages)-1].Get("role").Str == "assistant" {
		messages = messages[:len(messages)-1]
	}
	if len(messages) == 0 {
		return Request{LeftOut: noQuestion}
	}
	texts := make([]string, len(messages))
	for i, m := range messages {
		texts[i] = m.Raw
	}
	return Request{Text: &Text{Messages: strings.Join(texts, ",")}}
}

// withSettings adds to a request its limit, and the members of an object that are its settings.
func withSettings(r Request, object gjson.Result, isSetting func(field string) bool) Request {
	if r.Text == nil {
		return r
	}
	var settings strings.Builder
	for field, value := range object.ForEach {
		if isSet(value) && isSetting(field.Str) && !slices.Contains(clientFields, field.Str) {
			settings.WriteString(field.Raw + ":" + value.Raw + ",")
		}
	}
	var limitedBy string
	for _, field := range limitFields {
		if value := object.Get(field); isSet(value) {
			limit, ok := parseTokens(value.String())
			if !ok || limit == 0 {
				return Request{LeftOut: lacking(field, aTokenCount+" above 0")}
			}
			r.Output = limit
			limitedBy = field
		}
	}
	if limitedBy == "output_tokens" {
		fmt.Fprintf(&settings, `"max_tokens":%d,`, r.Output)
	}
	r.Text.Settings = settings.String()
	return r
}

// roles has the chat API's name for each of ShareGPT's speakers.
var roles = map[string]string{
	"system": "system", "human": "user", "user": "user",
	"gpt": "assistant", "chatgpt": "assistant", "assistant": "assistant", "bing": "assistant", "bard": "assistant",
}

// shareGPTTurns makes a request of each user's turn that has a reply. It holds the conversation up to there.
func shareGPTTurns(record gjson.Result) []Request {
	var requests []Request
	// Every request is a prefix of this one text, so a long conversation is in memory once.
	var history strings.Builder
	history.Grow(len(record.Raw))
	previous := ""
	for _, turn := range record.Get("conversations").Array() {
		role, known := roles[strings.ToLower(strings.TrimSpace(turn.Get("from").Str))]
		value := turn.Get("value")
		switch {
		case !known:
			return []Request{{LeftOut: unknownRole}}
		case value.Type != gjson.String || strings.TrimSpace(value.Str) == "":
			previous = ""
			continue
		case role == "assistant" && previous == "user":
			requests = append(requests, Request{Text: &Text{Messages: history.String(), ReplyBytes: len(value.Str)}})
		}
		if history.Len() > 0 {
			history.WriteByte(',')
		}
		history.WriteString(`{"role":"` + role + `","content":` + value.Raw + "}")
		previous = role
	}
	if len(requests) == 0 {
		return []Request{{LeftOut: noReply}}
	}
	return requests
}
