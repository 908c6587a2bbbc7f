// Package api is the orchestrator's HTTP interface as its users see it: the
// types that cross the wire, and a client with a method for each route.
//
// The names of these types are also those of the OpenAPI document's schemas.
package api

// Prefix is where the API lives.
const Prefix = "/api/v1"

// A List is one page of items.
type List[T any] struct {
	Items []T    `json:"items" doc:"The items of this page"`
	Next  string `json:"next" doc:"Pass as after to get the next page; empty on the last"`
}
