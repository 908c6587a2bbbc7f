package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"gpusweep/internal/job"
)

const (
	stream = "GPUSWEEP_ASSIGNMENTS"
	// maxQueued is how many notices wait for one node. Only the latest matters.
	maxQueued = 8
	// An agent looks its queue up again after this many notices, or this long.
	fetchSize    = 16
	fetchTimeout = 30 * time.Second
)

func queueSubject(token string) string { return "gpusweep.assign." + token }

// EnsureQueue creates a node's work queue, and the stream if that is missing too.
func (c *Conn) EnsureQueue(ctx context.Context, node string) error {
	err := c.createConsumer(ctx, node)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	// Old notices give way to new ones. With work-queue retention, NATS would
	// look at every node's consumer for each notice that is acknowledged.
	_, err = c.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name:              stream,
		Subjects:          []string{queueSubject("*")},
		Retention:         jetstream.LimitsPolicy,
		MaxMsgsPerSubject: maxQueued,
		Storage:           c.storage,
	})
	if err != nil {
		return fmt.Errorf("creating the stream %s: %w", stream, err)
	}
	return c.createConsumer(ctx, node)
}

func (c *Conn) createConsumer(ctx context.Context, node string) error {
	_, err := c.js.CreateOrUpdateConsumer(ctx, stream, jetstream.ConsumerConfig{
		Durable:       token(node),
		FilterSubject: queueSubject(token(node)),
		AckPolicy:     jetstream.AckExplicitPolicy,
	})
	if err != nil {
		return fmt.Errorf("creating the consumer of %s: %w", node, err)
	}
	return nil
}

// Notify puts an attempt on its node's queue: to be claimed or, if the node
// holds it already, to be asked about. If the message is lost, the next
// heartbeat says the same.
func (c *Conn) Notify(node string, attempt job.AttemptID) error {
	return c.nc.Publish(queueSubject(token(node)), []byte(attempt))
}

// Consume passes on the agent's notices until ctx ends or the queue is
// found to be missing. It calls found each time that it has found the queue.
func (c *Conn) Consume(ctx context.Context, found func(), notified func(job.AttemptID)) error {
	for {
		// Looking the consumer up each time is what notices that NATS lost it.
		consumer, err := c.js.Consumer(ctx, stream, c.id)
		if err != nil {
			return fmt.Errorf("finding the work queue: %w", err)
		}
		found()
		if err := fetch(ctx, consumer, notified); err != nil {
			return fmt.Errorf("reading the work queue: %w", err)
		}
	}
}

func fetch(ctx context.Context, consumer jetstream.Consumer, notified func(job.AttemptID)) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	batch, err := consumer.Fetch(fetchSize, jetstream.FetchContext(ctx))
	if err != nil {
		return err
	}
	for msg := range batch.Messages() {
		notified(job.AttemptID(msg.Data()))
		_ = msg.Ack() // a redelivery does no harm
	}
	return nil
}
