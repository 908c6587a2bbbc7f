package control

import (
	"context"
	"errors"

	"gpusweep/internal/bus"
	"gpusweep/internal/failure"
	"gpusweep/internal/fleet"
	"gpusweep/internal/store"
)

// ingest stores a part of an attempt's file, and acts on the attempt's end if that is in it.
func (c *Controller) ingest(ctx context.Context, name string, chunk bus.Chunk) (bus.Receipt, error) {
	if len(chunk.Data) > bus.MaxChunk {
		return bus.Receipt{Refusal: "a chunk may hold 256 KiB at most"}, nil
	}
	in, err := c.store.Ingest(ctx, store.Chunk{
		Node:    name,
		Attempt: chunk.Attempt,
		File:    chunk.File,
		Offset:  chunk.Offset,
		Gap:     chunk.Gap,
		Data:    chunk.Data,
		Vet:     failure.Vet,
	})
	if isFinal(err) {
		return bus.Receipt{Refusal: err.Error()}, nil
	}
	if err != nil {
		return bus.Receipt{}, err
	}
	if in.Ended {
		c.notify(in.Stop)
		c.pending.add(in.Pool)
	}
	return bus.Receipt{Next: in.Next}, nil
}

// setAside keeps a request that can never be served, for an operator to look at.
func (c *Controller) setAside(ctx context.Context, name, method string, data []byte, why error) {
	message := fleet.SetAside{Node: name, Source: method, Reason: why.Error(), Data: string(data)}
	_ = c.store.PutAside(ctx, message) // if this fails, the sender will repeat its request
	if method == bus.Heartbeats.Name() && errors.Is(why, bus.ErrProtocol) {
		_ = c.refuseProtocol(ctx, name, data, why) // likewise
	}
}
