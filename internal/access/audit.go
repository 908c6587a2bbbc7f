package access

import "time"

// An AuditEntry is one request for a change.
type AuditEntry struct {
	ID     int64     `json:"id" doc:"Its place in the log"`
	At     time.Time `json:"at" doc:"When the request came"`
	Actor  string    `json:"actor" doc:"The token's name; empty without authentication"`
	Source string    `json:"source" doc:"The address that it came from"`
	Action string    `json:"action" doc:"The operation's id"`
	Path   string    `json:"path" doc:"The request's path"`
	Status int       `json:"status" doc:"0 if the orchestrator stopped before it knew"`
	Detail string    `json:"detail,omitempty" doc:"What the path does not say, such as the reason given"`
}
