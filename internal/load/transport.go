package load

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	dialTimeout = time.Minute
	// maxIdle is well under the 5 s after which vLLM and SGLang close a connection that is not in use.
	maxIdle = 2 * time.Second
	// Every open stream has a read buffer, and only those being sent have a write buffer.
	readBufferSize  = 2 << 10
	writeBufferSize = 16 << 10
)

// A transport sends the load's requests over HTTP/1.1, each on its caller's
// goroutine. http.Transport adds two goroutines and two buffers to every
// connection, which is most of a client's memory at 16,000 streams.
//
// Connections are used again, since opening one costs more than all the rest of
// a short request. Some servers close theirs without saying so. A request that
// finds that out is sent again on a new connection, and none is reused after it.
type transport struct {
	server endpoint

	mu      sync.Mutex
	idle    []*connection // the most recently used is last
	noReuse bool
}

type connection struct {
	net.Conn
	reader    *bufio.Reader
	idleSince time.Time
}

// A request is a POST of JSON.
type request struct {
	path   string
	header http.Header // may be nil
	// private says that the body is a user's own text, which no error may quote.
	private bool
	// body makes the body as it is sent, so that a request that waits for its answer does not hold one.
	body func() (text io.Reader, size int64)
}

// A response must be ended with finish or abandon.
type response struct {
	*http.Response
	conn *connection
	// detach stops the request's context from closing the connection, and reports whether it was in time.
	detach func() bool
}

// post sends a request, and reads the head of its response. Ending ctx breaks the connection.
func (t *transport) post(ctx context.Context, req request) (*response, error) {
	if conn := t.takeIdle(); conn != nil {
		resp, err := t.roundTrip(ctx, conn, req)
		if err == nil || ctx.Err() != nil {
			return resp, err
		}
		t.stopReusing()
	}
	conn, err := t.dial(ctx)
	if err != nil {
		return nil, err
	}
	return t.roundTrip(ctx, conn, req)
}

func (t *transport) dial(ctx context.Context) (*connection, error) {
	// A server that dies is noticed by its silence, so TCP's own keep-alive is not worth its system calls.
	plain := &net.Dialer{Timeout: dialTimeout, KeepAlive: -1}
	dial := plain.DialContext
	if t.server.url.Scheme == "https" {
		dial = (&tls.Dialer{NetDialer: plain}).DialContext
	}
	port := t.server.url.Port()
	if port == "" {
		port = t.server.url.Scheme
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(t.server.url.Hostname(), port))
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn, reader: bufio.NewReaderSize(conn, readBufferSize)}, nil
}

func (t *transport) roundTrip(ctx context.Context, conn *connection, req request) (*response, error) {
	resp := &response{conn: conn, detach: context.AfterFunc(ctx, func() { conn.Close() })}
	writeErr := t.write(conn, req)
	// A server may refuse a request before it has read it all, so an answer is looked for even after a failed write.
	head, err := http.ReadResponse(conn.reader, nil) //nolint:bodyclose // finish and abandon dispose of it
	if err != nil {
		resp.abandon()
		if writeErr != nil {
			return nil, fmt.Errorf("sending the request: %w", writeErr)
		}
		return nil, fmt.Errorf("waiting for the response: %w", err)
	}
	head.Close = head.Close || writeErr != nil
	resp.Response = head
	return resp, nil
}

var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, writeBufferSize) }}

func (t *transport) write(conn *connection, req request) error {
	body, size := req.body()
	message := http.Request{
		Method:        http.MethodPost,
		URL:           t.server.at(req.path),
		Header:        req.header,
		Body:          io.NopCloser(body),
		ContentLength: size,
	}
	if message.Header == nil {
		message.Header = http.Header{}
	}
	message.Header.Set("Content-Type", "application/json")
	t.server.authorize(&message)

	buffer := writeBuffers.Get().(*bufio.Writer)
	defer writeBuffers.Put(buffer)
	buffer.Reset(conn)
	if err := message.Write(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}

// abandon closes the response's connection.
func (r *response) abandon() {
	r.detach()
	r.conn.Close()
}

// finish keeps the connection of a response that has nothing left to say but its end.
func (t *transport) finish(r *response) {
	if !r.detach() || r.Close {
		r.conn.Close()
		return
	}
	// The end may be slow to come, and the lane's next request must not wait for it.
	go func() {
		_ = r.conn.SetReadDeadline(time.Now().Add(maxIdle)) // it fails only on a connection that the copy fails on too
		_, err := io.Copy(io.Discard, r.Body)
		_ = r.conn.SetReadDeadline(time.Time{})
		if err != nil || !t.keep(r.conn) {
			r.conn.Close()
		}
	}()
}

// keep adds a connection to the idle ones, unless none is reused.
func (t *transport) keep(conn *connection) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.noReuse {
		return false
	}
	conn.idleSince = time.Now()
	t.idle = append(t.idle, conn)
	return true
}

// takeIdle returns a connection that was in use a moment ago, or nil.
func (t *transport) takeIdle() *connection {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := len(t.idle) - 1
	if last < 0 {
		return nil
	}
	conn := t.idle[last]
	if time.Since(conn.idleSince) > maxIdle {
		t.closeIdle() // the others are older still
		return nil
	}
	t.idle = t.idle[:last]
	return conn
}

// stopReusing closes the idle connections, and has every later one closed after its request.
func (t *transport) stopReusing() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.noReuse = true
	t.closeIdle()
}

// closeIdle needs the lock held.
func (t *transport) closeIdle() {
	for _, conn := range t.idle {
		conn.Close()
	}
	t.idle = nil
}
