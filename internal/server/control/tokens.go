package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"gpusweep/internal/access"
	"gpusweep/internal/store"
)

// Revoke ends a token. An agent's loses its connection to the embedded NATS at once.
func (c *Controller) Revoke(ctx context.Context, name string) (*access.Token, error) {
	t, err := c.store.Revoke(ctx, name)
	if err == nil && t.Role == access.Agent && c.Disconnect != nil {
		c.Disconnect(t.Scope)
	}
	return t, err
}

func pilotToken(pool, slurmJob string) string { return "pilot " + slurmJob + " of " + pool }

// AdmitPilot makes the credential of a pool's pilot, in place of any that it had.
func (c *Controller) AdmitPilot(ctx context.Context, pool, slurmJob, host string) (*access.Issued, error) {
	grant := access.Grant{Name: pilotToken(pool, slurmJob), Role: access.Agent, Scope: host}
	if err := grant.Check(); err != nil {
		return nil, store.Conflict(err.Error())
	}
	known, err := c.store.Profile(ctx, host)
	if err == nil && known.Pool != pool {
		return nil, access.Denied(fmt.Sprintf("%s is a node of %s, not of %s", host, known.Pool, pool))
	}
	if err = cmp.Or(unlessMissing(err), c.DismissPilot(ctx, pool, slurmJob)); err != nil {
		return nil, err
	}
	return c.store.Issue(ctx, grant, access.Name(ctx, ""))
}

// DismissPilot revokes that credential, if there is one.
func (c *Controller) DismissPilot(ctx context.Context, pool, slurmJob string) error {
	_, err := c.Revoke(ctx, pilotToken(pool, slurmJob))
	return unlessMissing(err)
}

func unlessMissing(err error) error {
	if _, missing := errors.AsType[store.NotFound](err); missing {
		return nil
	}
	return err
}
