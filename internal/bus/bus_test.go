package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

var echo = Method[string, string]{"echo"}

// startNATS returns the URL of a private server.
func startNATS(t *testing.T) string {
	t.Parallel()
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true,
	})
	testrig.Check(t, err)
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	return s.ClientURL()
}

func ready(t *testing.T, c *Conn) *Conn {
	t.Cleanup(c.Close)
	testrig.Eventually(t, "a connection", func() bool { return c.Ping(t.Context()) == nil })
	return c
}

func newOrchestrator(t *testing.T, url string, handle Handler[string, string]) *Conn {
	c, err := Connect(Config{URL: url})
	testrig.Check(t, err)
	testrig.Check(t, echo.Serve(t.Context(), c, handle))
	return ready(t, c)
}

func newAgent(t *testing.T, url string) *Conn {
	c, err := ConnectAgent(Config{URL: url}, "b300-001.example")
	testrig.Check(t, err)
	return ready(t, c)
}

func answerWithNode(_ context.Context, node, _ string) (string, error) { return node, nil }

func neverAnswer(ctx context.Context, _, _ string) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

func wantReply(t *testing.T, agent *Conn, want string) {
	t.Helper()
	got, err := echo.Call(t.Context(), agent, "hello")
	if err != nil || got != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestAgentKeepsToOneOrchestratorUntilItFailsOrStops(t *testing.T) {
	url := startNATS(t)
	var failing atomic.Bool
	first := newOrchestrator(t, url, func(context.Context, string, string) (string, error) {
		if failing.Load() {
			return "", errors.New("the database is away")
		}
		return "first", nil
	})
	agent := newAgent(t, url)
	wantReply(t, agent, "first")
	newOrchestrator(t, url, answerWithNode)
	for range 20 {
		wantReply(t, agent, "first")
	}

	failing.Store(true)
	_, err := echo.Call(t.Context(), agent, "hello")
	testrig.WantError(t, err, "the database is away")
	if got := agent.preference(); got != toAny {
		t.Errorf("after an error, the agent still prefers %s", got)
	}

	agent.prefer(first.id)
	first.Close()
	wantReply(t, agent, "b300-001.example")
}

func TestLateRequestIsAnsweredByAnotherOrchestrator(t *testing.T) {
	url := startNATS(t)
	agent := newAgent(t, url)
	agent.prefer(newOrchestrator(t, url, neverAnswer).id)
	for range 3 {
		newOrchestrator(t, url, func(context.Context, string, string) (string, error) {
			return "another", nil
		})
	}
	wantReply(t, agent, "another")
}

func TestSlowOrchestratorDropsCopiesOfItsOwnRequest(t *testing.T) {
	url := startNATS(t)
	agent := newAgent(t, url)
	asked, err := newAgent(t, url).nc.SubscribeSync(echo.subject("*", toAnyIdle))
	testrig.Check(t, err)
	var copies atomic.Int32
	newOrchestrator(t, url, func(ctx context.Context, _, _ string) (string, error) {
		copies.Add(1)
		for range 2 { // by the second copy, the first would have been taken
			if _, err := asked.NextMsgWithContext(ctx); err != nil {
				return "", err
			}
		}
		return fmt.Sprint("requests in hand: ", copies.Load()), nil
	})
	wantReply(t, agent, "requests in hand: 1")
}

func TestCallFailsWithoutAnOrchestrator(t *testing.T) {
	_, err := echo.Call(t.Context(), newAgent(t, startNATS(t)), "hello")
	if !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("got %v, want no responders", err)
	}
}

func TestOrchestratorAtItsLimitTakesNoCopy(t *testing.T) {
	work := &inProgress{slots: make(chan struct{}, 2)}
	done := work.begin("a")
	if work.couldTake("a") || !work.couldTake("b") {
		t.Error("with room, it should take only a request that it does not have")
	}
	work.begin("b")
	if work.couldTake("c") {
		t.Error("it takes a copy while full")
	}
	done()
	if !work.couldTake("a") {
		t.Error("it does not take again a request whose answer may have been lost")
	}
}

func TestQueueCarriesNoticesOnceItIsMade(t *testing.T) {
	url := startNATS(t)
	orchestrator := newOrchestrator(t, url, answerWithNode)
	agent := newAgent(t, url)
	testrig.WantError(t, agent.Consume(t.Context(), nil, nil), "finding the work queue")

	testrig.Check(t, orchestrator.EnsureQueue(t.Context(), "b300-001.example"))
	testrig.Check(t, orchestrator.Notify("b300-002.example", Notice{Attempt: "another's"}))
	sent := Notice{Attempt: "its own", Phase: job.GangReleased}
	testrig.Check(t, orchestrator.Notify("b300-001.example", sent))
	ctx, cancel := context.WithCancel(t.Context())
	var got Notice
	_ = agent.Consume(ctx, func() {}, func(n Notice) {
		got = n
		cancel()
	})
	if got != sent {
		t.Errorf("the agent was told of %+v", got)
	}
}

func TestSender(t *testing.T) {
	for reply, want := range map[string]bool{
		"_INBOX_gpusweep.a~b.1":  true,
		"_INBOX_gpusweep.a~bc.1": false,
		"gpusweep.assign.c":      false,
		"":                       false,
	} {
		node, ok := sender(&nats.Msg{Subject: "gpusweep.node.a~b.claim", Reply: reply})
		if node != "a.b" || ok != want {
			t.Errorf("with the reply subject %q: got %s, %t", reply, node, ok)
		}
	}
}

func TestOnlyTheSameProtocolIsServed(t *testing.T) {
	testrig.Check(t, checkProtocol(strconv.Itoa(Protocol)))
	testrig.WantError(t, checkProtocol(strconv.Itoa(Protocol+1)), "upgrade the orchestrators first")
	for _, older := range []string{"", "two", strconv.Itoa(Protocol - 1)} {
		testrig.WantError(t, checkProtocol(older), "install the orchestrator's release of the agent")
	}
}
