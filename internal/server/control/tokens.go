package control

import (
	"context"
	"fmt"

	"gpusweep/internal/access"
	"gpusweep/internal/store"
	"gpusweep/internal/yamlfile"
)

// Issue makes a token in the caller's name.
func (c *Controller) Issue(ctx context.Context, grant access.Grant) (*access.Issued, error) {
	if err := grant.Check(); err != nil {
		return nil, yamlfile.Pos{}.Errorf("%v", err)
	}
	return c.store.Issue(ctx, grant, access.Name(ctx, ""))
}

// Revoke ends a token. An agent that holds it loses its connection to the embedded NATS at once.
func (c *Controller) Revoke(ctx context.Context, name string) (*access.Token, error) {
	t, err := c.store.Revoke(ctx, name)
	if err != nil {
		return nil, err
	}
	if t.Role == access.Agent && c.Disconnect != nil {
		c.Disconnect(t.Scope)
	}
	return t, nil
}

func pilotToken(pool, slurmJob string) string { return "pilot " + slurmJob + " of " + pool }

// AdmitPilot makes the credential of a pool's pilot, in place of any that it had.
func (c *Controller) AdmitPilot(ctx context.Context, pool, slurmJob, host string) (*access.Issued, error) {
	grant := access.Grant{Name: pilotToken(pool, slurmJob), Role: access.Agent, Scope: host}
	if err := grant.Check(); err != nil {
		return nil, store.Conflict(err.Error())
	}
	known, err := c.store.Profile(ctx, host)
	switch {
	case store.IsNotFound(err):
	case err != nil:
		return nil, err
	case known.Pool != pool:
		return nil, access.Denied(fmt.Sprintf("%s is a node of %s, not of %s", host, known.Pool, pool))
	}
	if err := c.DismissPilot(ctx, pool, slurmJob); err != nil {
		return nil, err
	}
	return c.store.Issue(ctx, grant, access.Name(ctx, ""))
}

// DismissPilot revokes the credential of a pool's pilot, if it has one.
func (c *Controller) DismissPilot(ctx context.Context, pool, slurmJob string) error {
	_, err := c.Revoke(ctx, pilotToken(pool, slurmJob))
	if store.IsNotFound(err) {
		return nil
	}
	return err
}
