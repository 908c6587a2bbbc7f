package engines

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"gpusweep/internal/retry"
	"gpusweep/internal/sim/vllm"
)

const (
	// joinTimeout is how long a process tries to reach its leader.
	joinTimeout = 2 * time.Minute
	// transferHeader tells a decode worker where the request's prefill worker hands out its KV.
	transferHeader = "X-Simfleet-Transfer"
	// transferPortPath is where a prefill worker tells its port to a router that was given none, as ATOM's is.
	transferPortPath = "/simfleet/transfer-port"
	// transferTimeout is how long a bad NIC keeps a transfer waiting.
	transferTimeout = 200 * time.Millisecond
	// soundTransfers is how many transfers succeed before a fault strikes, which lets a gang become ready.
	soundTransfers = 2
)

var (
	errPeerLost = errors.New("torch.distributed.DistNetworkError: [c10d] Connection closed by peer")
	errCrash    = errors.New("torch.AcceleratorError: CUDA error: an illegal memory access was encountered")
)

// direct uses no proxy.
var direct = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024, IdleConnTimeout: 2 * time.Second}}

// meet joins the processes of a wide worker. Each dies once its connection to another breaks.
func (w *worker) meet(ctx context.Context, die context.CancelCauseFunc) error {
	hold := func(conn net.Conn) {
		_, _ = io.Copy(io.Discard, conn) // it returns when the connection breaks
		die(errPeerLost)
	}
	if !w.leads {
		conn, err := dialUntilJoined(ctx, w.rendezvous)
		if err != nil {
			return fmt.Errorf("torch.distributed.DistNetworkError: TCPStore timed out: %w", err)
		}
		go hold(conn)
		return nil
	}

	listener, err := listenUntil(ctx, w.rendezvous)
	if err != nil {
		return err
	}
	joined := make(chan struct{})
	go func() {
		for count := 0; ; count++ {
			if count == w.followers {
				close(joined)
			}
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go hold(conn)
		}
	}()
	select {
	case <-joined:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func dialUntilJoined(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil || !retry.Sleep(ctx, 100*time.Millisecond) {
			return conn, err
		}
	}
}

func listenUntil(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("OSError: %w", err)
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	return listener, nil
}

func serveUntil(ctx context.Context, listener net.Listener, handler http.Handler) error {
	err := (&http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}).Serve(listener)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// idle is a rank that serves nothing of its own. Having no requests to count, it crashes after a while instead.
func idle(ctx context.Context, fault vllm.Fault) error {
	if fault.Kind == vllm.Crash && retry.Sleep(ctx, time.Second) {
		return errCrash
	}
	<-ctx.Done()
	return nil
}

// transfers is a worker's end of the KV transfers. They carry no data, since the decode worker's cost model
// covers both phases.
type transfers struct {
	badNIC, crashes bool
	die             context.CancelCauseFunc
	// port is where a prefill worker listens.
	port  int
	count atomic.Int64
}

// failsNow counts a transfer, and reports whether this host's NIC drops it.
func (t *transfers) failsNow() bool { return t.count.Add(1) > soundTransfers && t.badNIC }

// logTimeout is all that either end shows of a bad NIC.
func logTimeout(peer string) {
	fmt.Printf("ERROR NIXL transfer failed: NIXL_ERR_REMOTE_DISCONNECT: timed out waiting for %s\n", peer)
}

// listen starts a prefill worker's end.
func (t *transfers) listen(ctx context.Context, address string) error {
	listener, err := listenUntil(ctx, address)
	if err != nil {
		return err
	}
	t.port = listener.Addr().(*net.TCPAddr).Port
	handOut := func(w http.ResponseWriter, r *http.Request) {
		dropped := t.failsNow() || r.URL.Query().Get("dropped") == "true"
		if t.crashes && t.count.Load() > soundTransfers {
			t.die(errCrash)
			panic(http.ErrAbortHandler)
		}
		if dropped {
			retry.Sleep(ctx, transferTimeout)
			logTimeout(r.RemoteAddr)
			w.WriteHeader(http.StatusGatewayTimeout)
		}
	}
	go func() { t.die(serveUntil(ctx, listener, http.HandlerFunc(handOut))) }()
	return nil
}

// before has a decode worker fetch each request's KV before it generates.
func (t *transfers) before(generate http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		prefill := r.Header.Get(transferHeader)
		if prefill == "" {
			http.Error(w, "Disaggregated request received without bootstrap room id", http.StatusBadRequest)
			return
		}
		url := fmt.Sprintf("http://%s/?dropped=%t", prefill, t.failsNow())
		if _, err := call(r.Context(), http.MethodGet, url, nil); err != nil {
			if r.Context().Err() == nil {
				logTimeout(prefill)
			}
			http.Error(w, "Internal server error", http.StatusInternalServerError)
			return
		}
		generate.ServeHTTP(w, r)
	}
}

// call returns the body of a reply, and an error unless its status is 200.
func call(ctx context.Context, method, url string, body io.Reader) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	resp, err := direct.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: %s", method, url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
