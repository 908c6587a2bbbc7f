// Package access says who may do what.
package access

import (
	"context"
	"net"
	"strings"
)

// A Role is what a token's holder may do.
type Role string

// Each of the first three roles includes those before it.
const (
	Viewer    Role = "viewer"
	Submitter Role = "submitter" // submits sweeps, and cancels and retries their own
	Operator  Role = "operator"
	// A Launcher is a viewer that also gets credentials for the Slurm pilots of one pool.
	Launcher Role = "launcher"
	// An Agent speaks for one node on NATS, and cannot use the API.
	Agent Role = "agent"
)

// Includes reports whether the role may do what needs another.
func (r Role) Includes(needed Role) bool {
	if r == Agent || needed == Agent {
		return r == needed
	}
	return r == needed || r == Operator || needed == Viewer
}

type callerKey struct{}

// WithCaller notes the token that a request came with.
func WithCaller(ctx context.Context, t *Token) context.Context {
	return context.WithValue(ctx, callerKey{}, t)
}

// Caller returns the token that a request came with, or nil if authentication is off.
func Caller(ctx context.Context) *Token {
	t, _ := ctx.Value(callerKey{}).(*Token)
	return t
}

// May reports whether the caller has a role. Without authentication, everyone does.
func May(ctx context.Context, needed Role) bool {
	t := Caller(ctx)
	return t == nil || t.Role.Includes(needed)
}

// Name returns the caller's name or, without authentication, the one that they claim.
func Name(ctx context.Context, claimed string) string {
	if t := Caller(ctx); t != nil {
		return t.Name
	}
	return claimed
}

// Denied is the error for what the caller may not do.
type Denied string

func (e Denied) Error() string { return string(e) }

// IsLoopback reports whether a host, with or without a port, is this machine and no other.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
