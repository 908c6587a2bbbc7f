package control

import (
	"context"
	"errors"
	"log/slog"

	"gpusweep/internal/api"
	"gpusweep/internal/bus"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
)

// refusal returns the text of an error that repeating the request cannot mend.
func refusal(err error) (string, bool) {
	_, conflict := errors.AsType[store.Conflict](err)
	_, missing := errors.AsType[store.NotFound](err)
	if conflict || missing {
		return err.Error(), true
	}
	return "", false
}

func (c *Controller) heartbeat(ctx context.Context, name string, h bus.Heartbeat) (bus.Orders, error) {
	orders := bus.Orders{Interval: c.heartbeatInterval()}
	if err := node.CheckIdentity(name, h.Labels); err != nil {
		orders.Refusal = err.Error()
		return orders, nil
	}
	beat, err := c.store.Heartbeat(ctx, name, h)
	if why, refused := refusal(err); refused {
		return bus.Orders{Refusal: why}, nil
	} else if err != nil {
		return orders, err
	}
	if beat.Open != h.Holding {
		orders.Run = beat.Open
	}
	if beat.Open != h.Holding || beat.Unwanted {
		orders.Stop = h.Holding
	}
	if h.Deaf {
		select {
		case c.deaf <- name:
		default: // its next heartbeat says the same
		}
	}
	if beat.News {
		c.kickPool(node.PoolOf(h.Labels))
	}
	return orders, nil
}

func (c *Controller) claim(ctx context.Context, name string, claim bus.Claim) (bus.Grant, error) {
	p, why, err := c.store.Claim(ctx, name, claim.Attempt, claim.Token, claim.Unready)
	if p == nil {
		c.Kick()
	}
	return bus.Grant{Plan: p, Refusal: why, Signatures: c.Signatures}, err
}

func (c *Controller) ingest(ctx context.Context, name string, chunk bus.Chunk) (bus.Receipt, error) {
	if len(chunk.Data) > bus.MaxChunk {
		return bus.Receipt{Refusal: "a chunk may hold 256 KiB at most"}, nil
	}
	in, err := c.store.Ingest(ctx, name, chunk.Attempt, chunk.File, chunk.Offset, chunk.Data)
	if why, refused := refusal(err); refused {
		return bus.Receipt{Refusal: why}, nil
	}
	if err == nil && in.Ended {
		c.notify(in.Stop)
		c.kickPool(in.Pool)
	}
	return bus.Receipt{Next: in.Next}, err
}

// makeQueues gives nodes their work queues. It is apart from the heartbeats, which JetStream must not be able to hold up.
func (c *Controller) makeQueues(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case name := <-c.deaf:
			err := c.bus.EnsureQueue(ctx, name)
			if err != nil && !failing && ctx.Err() == nil {
				slog.Warn("cannot create a node's work queue, so its jobs start only at heartbeats; is JetStream enabled?", "node", name, "cause", err)
			}
			failing = err != nil
		}
	}
}

func (c *Controller) putAside(ctx context.Context, name, method string, data []byte, why error) {
	_ = c.store.PutAside(ctx, api.SetAside{Node: name, Source: method, Reason: why.Error(), Data: string(data)}) // the sender will repeat it
}
