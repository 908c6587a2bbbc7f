package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// A Client talks to one orchestrator.
type Client struct {
	base, token string
	http        *http.Client
}

// ClientConfig says how to reach an orchestrator.
type ClientConfig struct {
	// Server is a URL, or the address of a server without TLS.
	Server string
	// Token is needed if the orchestrator runs with authentication.
	Token string
	// CAFile holds the certificate authorities to trust, in place of the system's.
	CAFile string
}

// NewClient returns a client. It makes no request.
func NewClient(cfg ClientConfig) (*Client, error) {
	c := &Client{base: strings.TrimSuffix(cfg.Server, "/"), token: cfg.Token, http: &http.Client{Timeout: 5 * time.Minute}}
	if !strings.Contains(c.base, "://") {
		c.base = "http://" + c.base
	}
	if cfg.CAFile == "" {
		return c, nil
	}
	pem, err := os.ReadFile(cfg.CAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate", cfg.CAFile)
	}
	c.http.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}
	return c, nil
}

// HasToken reports whether the client was given one.
func (c *Client) HasToken() bool { return c.token != "" }

// A Refusal is the server's word that a request is wrong. Any other error may
// pass if the request is repeated.
type Refusal struct {
	Status int
	Detail string
}

func (r *Refusal) Error() string { return r.Detail }

// Refused reports whether err is a Refusal.
func Refused(err error) bool {
	_, ok := errors.AsType[*Refusal](err)
	return ok
}

// Ready returns why the orchestrator cannot work, or nil.
func (c *Client) Ready(ctx context.Context) error {
	resp, err := c.do(ctx, http.MethodGet, "/readyz", nil)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (c *Client) do(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, &Refusal{Detail: err.Error()}
	}
	req.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the orchestrator at %s (set --server or GPUSWEEP_SERVER): %w", c.base,
			errors.Unwrap(err))
	}
	if resp.StatusCode < 300 {
		return resp, nil
	}
	defer resp.Body.Close()
	problem := problem{Detail: c.base + " answered " + resp.Status}
	_ = json.NewDecoder(resp.Body).Decode(&problem) // a proxy's error page is not JSON
	for _, e := range problem.Errors {
		if !strings.Contains(problem.Detail, e.Message) {
			problem.Detail += fmt.Sprintf("\n%s: %s", e.Location, e.Message)
		}
	}
	if resp.StatusCode >= 500 {
		return nil, errors.New(problem.Detail)
	}
	return nil, &Refusal{resp.StatusCode, problem.Detail}
}

// A problem is the part of an RFC 9457 error body that a client shows.
type problem struct {
	Detail string
	Errors []struct{ Location, Message string }
}

// noBody is sent with a request that has nothing to say beyond its path.
var noBody struct{}

func call[Out any](ctx context.Context, c *Client, method, path string, body []byte) (*Out, error) {
	resp, err := c.do(ctx, method, Prefix+path, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	out := new(Out)
	if err := json.NewDecoder(resp.Body).Decode(out); err != nil {
		return nil, fmt.Errorf("reading the reply to %s %s: %w", method, path, err)
	}
	return out, nil
}

// get fetches one object.
func get[Out any](ctx context.Context, c *Client, path string) (*Out, error) {
	return call[Out](ctx, c, http.MethodGet, path, nil)
}

// send makes a request with a JSON body.
func send[Out, In any](ctx context.Context, c *Client, method, path string, in In) (*Out, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	return call[Out](ctx, c, method, path, body)
}

// eachItem yields the items of a list, fetching its pages as they are needed. The query may be nil.
func eachItem[Item any](ctx context.Context, c *Client, path string, query url.Values) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		pageQuery := url.Values{}
		maps.Copy(pageQuery, query)
		for {
			page, err := get[List[Item]](ctx, c, path+"?"+pageQuery.Encode())
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range page.Items {
				if !yield(&page.Items[i], nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			pageQuery.Set("after", page.Next)
		}
	}
}

// listAll fetches every page of a list. The query may be nil.
func listAll[Item any](ctx context.Context, c *Client, path string, query url.Values) ([]Item, error) {
	items := []Item{}
	for item, err := range eachItem[Item](ctx, c, path, query) {
		if err != nil {
			return nil, err
		}
		items = append(items, *item)
	}
	return items, nil
}

// setUnlessZero adds a filter to a query, unless the filter is off.
func setUnlessZero[T comparable](query url.Values, name string, value T) {
	var zero T
	if value != zero {
		query.Set(name, fmt.Sprint(value))
	}
}
