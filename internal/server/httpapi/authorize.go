package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/access"
	"gpusweep/internal/api"
	"gpusweep/internal/job"
)

// roleFor returns the role that an operation needs. A new one that changes something is an operator's.
func roleFor(op *huma.Operation) access.Role {
	switch op.OperationID {
	case "submit", "preview", "cancel-sweep", "retry-sweep", "cancel-job", "retry-job":
		return access.Submitter
	case "admit-pilot", "dismiss-pilot":
		return access.Launcher
	case "list-tokens", "list-audit", "list-set-aside":
		return access.Operator
	}
	if op.Method == http.MethodGet {
		return access.Viewer
	}
	return access.Operator
}

type auditKey struct{}

// authorize checks the caller's role, and audits every request for a change, refused ones too.
func (s *server) authorize(router huma.API) func(huma.Context, func(huma.Context)) {
	return func(c huma.Context, next func(huma.Context)) {
		ctx, op := c.Context(), c.Operation()
		if op.Method != http.MethodGet && op.OperationID != "preview" {
			entry := &api.AuditEntry{Actor: access.Name(ctx, ""), Source: c.RemoteAddr(), Action: op.OperationID, Path: c.URL().Path}
			if err := s.store.OpenAudit(ctx, entry); err != nil {
				_ = huma.WriteErr(router, c, http.StatusServiceUnavailable, "nothing was changed, because the audit log cannot be written: "+err.Error())
				return
			}
			c = huma.WithValue(c, auditKey{}, entry)
			defer func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readyTimeout)
				defer cancel()
				entry.Status = c.Status()
				_ = s.store.CloseAudit(ctx, entry) // the entry then says that the outcome is unknown
			}()
		}
		if needed := roleFor(op); !access.May(ctx, needed) {
			_ = huma.WriteErr(router, c, http.StatusForbidden, fmt.Sprintf("this needs the role %s, and the token has %s", needed, access.Caller(ctx).Role))
			return
		}
		next(c)
	}
}

// audit adds to the request's entry what its path does not say.
func audit(ctx context.Context, format string, args ...any) {
	if entry, ok := ctx.Value(auditKey{}).(*api.AuditEntry); ok {
		entry.Detail = fmt.Sprintf(format, args...)
	}
}

// checkOwner keeps submitters from stopping each other's work.
func (s *server) checkOwner(ctx context.Context, id job.SweepID) error {
	sweep, err := s.store.Sweep(ctx, id)
	if err == nil && !access.May(ctx, access.Operator) && sweep.Submitter != access.Name(ctx, "") {
		return access.Denied(fmt.Sprintf("%s is %s's; only they or an operator can change it", id, cmp.Or(sweep.Submitter, "someone else")))
	}
	return err
}
