package engines

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gpusweep/internal/retry"
)

// refreshInterval is how often a frontend looks for workers, until it has served a request.
const refreshInterval = 250 * time.Millisecond

// An instance is a worker as a frontend knows it.
type instance struct {
	Endpoint  string `json:"endpoint"`
	Component string `json:"component"`
	// Address takes its requests, and Transfer hands out a prefill worker's KV. Each is HOST:PORT.
	Address  string `json:"address"`
	Transfer string `json:"transfer,omitempty"`
}

// A frontend gives each request to a decode worker, with the address of a prefill worker if there are any.
type frontend struct {
	turn atomic.Uint64

	mu              sync.Mutex
	prefill, decode []instance
}

func (f *frontend) instances() (prefill, decode []instance) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.prefill, f.decode
}

// discover keeps the list of workers fresh while the gang starts.
func (f *frontend) discover(ctx context.Context, find func(context.Context) []instance) {
	for f.turn.Load() == 0 && retry.Sleep(ctx, refreshInterval) {
		var prefill, decode []instance
		for _, found := range find(ctx) {
			if found.Component == "prefill" {
				prefill = append(prefill, found)
			} else {
				decode = append(decode, found)
			}
		}
		f.mu.Lock()
		if len(prefill)+len(decode) > len(f.prefill)+len(f.decode) {
			f.prefill = prefill
			f.decode = decode
		}
		f.mu.Unlock()
	}
}

func (f *frontend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	prefill, decode := f.instances()
	body, err := io.ReadAll(r.Body)
	if err != nil || len(decode) == 0 {
		http.Error(w, "No available workers", http.StatusServiceUnavailable)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	turn := int(f.turn.Add(1))
	proxy := httputil.ReverseProxy{
		Transport:     direct.Transport,
		FlushInterval: -1,
		Rewrite: func(out *httputil.ProxyRequest) {
			out.SetURL(&url.URL{Scheme: "http", Host: decode[turn%len(decode)].Address})
			if len(prefill) > 0 {
				out.Out.Header.Set(transferHeader, prefill[turn/len(decode)%len(prefill)].Transfer)
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	proxy.ServeHTTP(w, r)
}

func (f *frontend) serve(ctx context.Context, address string, mux *http.ServeMux) error {
	listener, err := listenUntil(ctx, address)
	if err != nil {
		return err
	}
	fmt.Println("This is a simfleet stand-in, listening on", listener.Addr())
	mux.Handle("POST /v1/", f)
	return serveUntil(ctx, listener, mux)
}

// SGLangRouter runs with the arguments of `python -m sglang_router.launch_router`.
func SGLangRouter(ctx context.Context, args []string) error {
	return route(ctx, args, sglangBootstrapPort)
}

// Atomesh runs with the arguments of atomesh, which is ATOM's router.
func Atomesh(ctx context.Context, args []string) error { return route(ctx, args, atomHandshakePort) }

// route serves as a router whose prefill workers hand out KV on a port, unless its arguments give another.
func route(ctx context.Context, a arguments, transferPort string) error {
	workers, err := routerWorkers(a, transferPort)
	if err != nil {
		return err
	}
	f := new(frontend)
	go f.discover(ctx, func(ctx context.Context) (healthy []instance) {
		for _, w := range workers {
			if _, err := call(ctx, http.MethodGet, "http://"+w.Address+"/health", nil); err != nil {
				continue
			}
			if host, port, _ := net.SplitHostPort(w.Transfer); port == atomHandshakePort {
				own, err := call(ctx, http.MethodGet, "http://"+w.Address+transferPortPath, nil)
				if err != nil {
					continue
				}
				w.Transfer = net.JoinHostPort(host, string(own))
			}
			healthy = append(healthy, w)
		}
		return healthy
	})

	mux := http.NewServeMux()
	ready := func(w http.ResponseWriter, _ *http.Request) {
		if prefill, decode := f.instances(); len(prefill)+len(decode) < len(workers) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
	mux.HandleFunc("GET /readiness", ready)
	mux.HandleFunc("GET /v1/models", ready)
	mux.HandleFunc("GET /workers", func(w http.ResponseWriter, _ *http.Request) {
		prefill, decode := f.instances()
		counted := "regular_count"
		if a.has("--pd-disaggregation") {
			counted = "decode_count"
		}
		fmt.Fprintf(w, `{"stats": {"prefill_count": %d, %q: %d}}`, len(prefill), counted, len(decode))
	})
	return f.serve(ctx, listenAddress(a.value("--host"), cmp.Or(a.value("--port"), "30000")), mux)
}

func routerWorkers(a arguments, usualTransferPort string) ([]instance, error) {
	var workers []instance
	var failure error
	add := func(component, text, transferPort string) {
		parsed, err := url.Parse(text)
		if err != nil {
			failure = err
			return
		}
		transfer := net.JoinHostPort(parsed.Hostname(), transferPort)
		workers = append(workers, instance{Component: component, Address: parsed.Host, Transfer: transfer})
	}
	for _, words := range a.each("--prefill") {
		words = append(slices.Clip(words), usualTransferPort)
		add("prefill", words[0], words[1])
	}
	for _, words := range append(a.each("--decode"), a.each("--worker-urls")...) {
		for _, word := range words {
			add("decode", word, "")
		}
	}
	if len(workers) == 0 {
		return nil, errors.New("ValueError: the router was given no workers")
	}
	return workers, failure
}

// DynamoFrontend runs with the arguments of `python3 -m dynamo.frontend`.
func DynamoFrontend(ctx context.Context, args []string) error {
	runtime, err := connectDynamo(ctx)
	if err != nil {
		return err
	}
	if runtime.nats != nil {
		defer runtime.nats.Close()
	}
	f := new(frontend)
	go f.discover(ctx, runtime.instances)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		prefill, decode := f.instances()
		listing := map[string][]instance{"instances": slices.Concat(prefill, decode)}
		_ = json.NewEncoder(w).Encode(listing) // the client has gone
	})
	a := arguments(args)
	host := cmp.Or(a.value("--http-host"), os.Getenv("DYN_HTTP_HOST"))
	return f.serve(ctx, listenAddress(host, cmp.Or(a.value("--http-port"), "8000")), mux)
}
