package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/access"
	"gpusweep/internal/job"
)

type auditKey struct{}

// authorize checks the caller's role, and audits every request for a change, refused ones too.
func (s *server) authorize(c huma.Context, next func(huma.Context)) {
	ctx := c.Context()
	op := c.Operation()
	refuse := func(status int, detail string) {
		_ = huma.WriteErr(s.router, c, status, detail) // it fails only if the client has gone
	}
	if op.Metadata[auditedKey].(bool) {
		entry := &access.AuditEntry{
			Actor: access.Name(ctx, ""), Source: c.RemoteAddr(), Action: op.OperationID, Path: c.URL().Path,
		}
		if err := s.store.OpenAudit(ctx, entry); err != nil {
			refuse(http.StatusServiceUnavailable, "nothing was changed, because the audit log cannot be written: "+err.Error())
			return
		}
		c = huma.WithValue(c, auditKey{}, entry)
		defer s.closeAudit(c, entry)
	}
	if needed := op.Metadata[roleKey].(access.Role); !access.May(ctx, needed) {
		refuse(http.StatusForbidden,
			fmt.Sprintf("this needs the role %s, and the token has %s", needed, access.Caller(ctx).Role))
		return
	}
	next(c)
}

// closeAudit records a request's outcome, even if its client has gone.
func (s *server) closeAudit(c huma.Context, entry *access.AuditEntry) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Context()), readyTimeout)
	defer cancel()
	entry.Status = c.Status()
	_ = s.store.CloseAudit(ctx, entry) // the entry then says that the outcome is unknown
}

// audit adds to the request's entry what its path does not say.
func audit(ctx context.Context, format string, args ...any) {
	if entry, ok := ctx.Value(auditKey{}).(*access.AuditEntry); ok {
		entry.Detail = fmt.Sprintf(format, args...)
	}
}

// checkOwner keeps submitters from stopping each other's work.
func (s *server) checkOwner(ctx context.Context, id job.SweepID) error {
	sweep, err := s.store.Sweep(ctx, id)
	if err != nil {
		return err
	}
	if !access.May(ctx, access.Operator) && sweep.Submitter != access.Name(ctx, "") {
		owner := cmp.Or(sweep.Submitter, "someone else")
		return access.Denied(fmt.Sprintf("%s is %s's; only they or an operator can change it", id, owner))
	}
	return nil
}
