// Package access says who may do what.
package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"net"
	"strings"
	"time"
	"unicode"

	"gpusweep/internal/node"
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
	return r == needed || needed != Agent && r == Operator || needed == Viewer && r != Agent
}

// A Grant is what a token is for.
type Grant struct {
	Name  string `json:"name" minLength:"1" maxLength:"200" doc:"Who holds it; sweeps and the audit log show this"`
	Role  Role   `json:"role" enum:"viewer,submitter,operator,launcher,agent"`
	Scope string `json:"scope,omitempty" maxLength:"200" doc:"An agent's node, or a launcher's pool"`
}

// Check returns what is wrong with the grant, or nil.
func (g Grant) Check() error {
	switch scoped := g.Role == Agent || g.Role == Launcher; {
	case strings.ContainsFunc(g.Name+g.Scope, unicode.IsControl):
		return errors.New("a token's name and scope may not have control characters")
	case scoped != (g.Scope != ""):
		return errors.New("an agent's token needs a node as its scope, a launcher's needs a pool, and the others have none")
	case g.Role == Agent:
		return node.CheckName(g.Scope)
	}
	return nil
}

// A Token is a stored credential, without its secret.
type Token struct {
	ID int64 `json:"id"`
	Grant
	CreatedBy string     `json:"created_by"`
	CreatedAt time.Time  `json:"created_at"`
	RevokedAt *time.Time `json:"revoked_at,omitempty"`
}

// Issued is a new token. Its secret is stored nowhere, so it is shown only this once.
type Issued struct {
	Token
	Secret string `json:"secret"`
}

// NewSecret makes a secret, with a prefix that scanners can look for.
func NewSecret() string { return "gsw_" + rand.Text() }

// Hash is what is stored of a secret. It has 128 random bits, so a slow hash would add nothing.
func Hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

type callerKey struct{}

// WithCaller notes the token that a request came with.
func WithCaller(ctx context.Context, t *Token) context.Context {
	return context.WithValue(ctx, callerKey{}, t)
}

// Caller returns that token, or nil if authentication is off.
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
