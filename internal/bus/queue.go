package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"gpusweep/internal/job"
)

const stream = "GPUSWEEP_ASSIGNMENTS"

func queueSubject(token string) string { return "gpusweep.assign." + token }

// EnsureQueue creates a node's work queue, and the stream if that is missing too.
func (c *Conn) EnsureQueue(ctx context.Context, node string) error {
	consumer := jetstream.ConsumerConfig{Durable: token(node), FilterSubject: queueSubject(token(node)), AckPolicy: jetstream.AckExplicitPolicy}
	_, err := c.js.CreateOrUpdateConsumer(ctx, stream, consumer)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	_, err = c.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name: stream, Subjects: []string{queueSubject("*")}, Retention: jetstream.WorkQueuePolicy, MaxMsgsPerSubject: 8, Storage: c.storage,
	})
	if err == nil {
		_, err = c.js.CreateOrUpdateConsumer(ctx, stream, consumer)
	}
	return err
}

// Notify puts an attempt on its node's queue: to be claimed or, if the node
// holds it already, to be asked about. If the message is lost, the next
// heartbeat says the same.
func (c *Conn) Notify(node string, attempt job.AttemptID) error {
	return c.nc.Publish(queueSubject(token(node)), []byte(attempt))
}

// Consume passes on the agent's notifications until ctx ends or the queue is
// found to be missing. It calls listening once it has found the queue.
func (c *Conn) Consume(ctx context.Context, listening func(), notified func(job.AttemptID)) error {
	for {
		// Looking the consumer up each time is what notices that NATS lost it.
		consumer, err := c.js.Consumer(ctx, stream, c.id)
		if err != nil {
			return err
		}
		listening()
		wait, cancel := context.WithTimeout(ctx, 30*time.Second)
		batch, err := consumer.Fetch(16, jetstream.FetchContext(wait))
		if err != nil {
			cancel()
			return err
		}
		for msg := range batch.Messages() {
			notified(job.AttemptID(msg.Data()))
			_ = msg.Ack() // a redelivery does no harm
		}
		cancel()
	}
}
