package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"gpusweep/internal/bus"
	"gpusweep/internal/store"
)

const (
	// missedBeats is how many heartbeats in a row an agent must miss before one with a copy of its identity
	// replaces it.
	missedBeats = 3
	// beatSlack allows for a heartbeat that was under way when its agent stopped.
	beatSlack = time.Second
	// labelsRecheck is how long a node's labels are trusted to agree with its tokens, while they stay the same.
	labelsRecheck = time.Minute
)

// errWait says that it is too soon to tell whether the agent that holds a lease has gone.
var errWait = errors.New("the node was last heard from another copy of this work directory, or before a reboot; " +
	"this agent takes over once that one has missed its heartbeats")

// renew renews the lease of a node for an agent that may act for it. It returns a
// store.Conflict for one that may not, and errWait for one that may not yet.
func (c *Controller) renew(ctx context.Context, name string, h bus.Heartbeat) (store.Lease, error) {
	if err := c.checkConfinement(ctx, name, h.Labels); err != nil {
		return store.Lease{}, err
	}
	beat := store.Heartbeat{
		Node:      name,
		Instance:  h.Instance,
		Location:  h.Location,
		Labels:    h.Labels,
		Facts:     h.Facts,
		Unshipped: h.Unshipped,
	}
	lease, err := c.store.Renew(ctx, beat)
	if !errors.Is(err, store.ErrLeaseHeld) {
		return lease, err
	}
	holder, err := c.store.LeaseHolder(ctx, name)
	if err != nil {
		return store.Lease{}, err
	}
	if err := checkTakeOver(name, holder, h, missedBeats*c.heartbeatInterval()); err != nil {
		return store.Lease{}, err
	}
	beat.TakeOver = true
	return c.store.Renew(ctx, beat)
}

// refuseProtocol shows on a node why its agent is not served, and so keeps jobs off it. Its lease is left to expire.
func (c *Controller) refuseProtocol(ctx context.Context, name string, heartbeat []byte, why error) error {
	var sender struct {
		Instance string `json:"instance"`
	}
	if err := json.Unmarshal(heartbeat, &sender); err != nil {
		return err
	}
	return c.store.MarkUnready(ctx, name, sender.Instance, why.Error())
}

// checkTakeOver returns nil if an agent may take a lease that is held from another location.
//
// With the same instance, it is either on a host that has rebooted or on a clone of that
// host. Only time tells which: the holder is heard again, or it stays silent. The newcomer
// must itself have waited through that silence, since after an outage everyone has been silent.
func checkTakeOver(name string, holder store.LeaseHolder, h bus.Heartbeat, longSilence time.Duration) error {
	switch {
	case holder.Instance != h.Instance:
		const advice = "stop it and wait for its lease to expire, or choose another --name"
		return store.Conflict(fmt.Sprintf("another agent is online as %s; %s", name, advice))
	case holder.Silence+beatSlack < h.Waited:
		const advice = "give this one its own --name and an empty --work-dir"
		const cause = "the two have copies of one work directory, as from a cloned disk"
		return store.Conflict(fmt.Sprintf("another agent is online as %s, and %s; %s", name, cause, advice))
	case holder.Silence < longSilence || h.Waited < longSilence:
		return errWait
	}
	return nil
}

// checkConfinement returns a store.Conflict if a node's tokens do not allow its labels. NATS does not
// say which token a message came with, so each live token that confines the node applies.
func (c *Controller) checkConfinement(ctx context.Context, name string, labels []string) error {
	if c.allowedLabels.has(name, labels) {
		return nil
	}
	tokens, err := c.store.ConfiningTokens(ctx, name)
	if err != nil {
		return err
	}
	for _, token := range tokens {
		taken, err := c.store.TakenNames(ctx, labels)
		if err != nil {
			return err
		}
		if err := token.CheckLabels(labels, taken); err != nil {
			return store.Conflict(err.Error())
		}
	}
	c.allowedLabels.add(name, labels)
	return nil
}

// A labelCache holds the labels that each node was lately allowed, which saves most heartbeats a query.
type labelCache struct {
	byNode sync.Map // to a cachedLabels
}

type cachedLabels struct {
	labels  []string
	expires time.Time
}

func (c *labelCache) add(name string, labels []string) {
	c.byNode.Store(name, cachedLabels{labels: labels, expires: time.Now().Add(labelsRecheck)})
}

func (c *labelCache) forget(name string) { c.byNode.Delete(name) }

func (c *labelCache) has(name string, labels []string) bool {
	value, _ := c.byNode.Load(name)
	cached, found := value.(cachedLabels)
	return found && time.Now().Before(cached.expires) && slices.Equal(cached.labels, labels)
}
