package fleet

import "time"

// A SetAside is a message from an agent that could not be acted on.
type SetAside struct {
	ID     int64     `json:"id" doc:"Its place in the list"`
	At     time.Time `json:"at" doc:"When it was set aside"`
	Node   string    `json:"node" doc:"The node that sent it"`
	Source string    `json:"source" doc:"The kind of request, or an attempt's journal"`
	Reason string    `json:"reason" doc:"Why it could not be acted on"`
	Data   string    `json:"data" doc:"The message as it came"`
}
