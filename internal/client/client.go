// Package client calls the orchestrator's API.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/spf13/pflag"

	"gpusweep/internal/cli"
	"gpusweep/internal/job"
)

const prefix = "/api/v1"

type page[Item any] struct {
	Items []Item
	Next  string
}

// A Client talks to one orchestrator.
type Client struct {
	base, token string
	http        *http.Client
}

// New returns a client for a server's URL or address.
func New(server string) *Client {
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	return &Client{strings.TrimSuffix(server, "/"), "", &http.Client{Timeout: 5 * time.Minute}}
}

// Flags registers those that say how to reach an orchestrator, and returns the maker of its client.
func Flags(f *pflag.FlagSet) func() (*Client, error) {
	server, readToken := f.String("server", "http://127.0.0.1:8080", "the orchestrator"), cli.Token(f)
	caFile := f.String("ca-file", "", "the certificate authorities to trust, in place of the system's")
	cli.FromEnv(f, "server", "ca-file")
	return func() (*Client, error) {
		token, err := readToken()
		if err != nil {
			return nil, err
		}
		return New(*server).secure(token, *caFile)
	}
}

// HasToken reports whether the client was given one.
func (c *Client) HasToken() bool { return c.token != "" }

func (c *Client) secure(token, caFile string) (*Client, error) {
	if c.token = token; caFile == "" {
		return c, nil
	}
	pem, err := os.ReadFile(caFile)
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, cmp.Or(err, fmt.Errorf("%s holds no certificate", caFile))
	}
	c.http.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}
	return c, nil
}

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
		return nil, fmt.Errorf("cannot reach the orchestrator at %s (set --server or GPUSWEEP_SERVER): %w", c.base, errors.Unwrap(err))
	}
	if resp.StatusCode < 300 {
		return resp, nil
	}
	defer resp.Body.Close()
	problem := huma.ErrorModel{Detail: c.base + " answered " + resp.Status}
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

func call[Out any](ctx context.Context, c *Client, method, path string, body []byte) (*Out, error) {
	resp, err := c.do(ctx, method, prefix+path, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	out := new(Out)
	return out, json.NewDecoder(resp.Body).Decode(out)
}

// Get fetches one object.
func Get[Out any](ctx context.Context, c *Client, path string) (*Out, error) {
	return call[Out](ctx, c, http.MethodGet, path, nil)
}

// Send makes a request with a JSON body.
func Send[Out, In any](ctx context.Context, c *Client, method, path string, in In) (*Out, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	return call[Out](ctx, c, method, path, body)
}

// List fetches every page of a list. The filter is pairs of name and value,
// of which those with an empty value are left out.
func List[Item any](ctx context.Context, c *Client, path string, filter ...string) ([]Item, error) {
	query, items := url.Values{}, []Item{}
	for i := 0; i+1 < len(filter); i += 2 {
		if filter[i+1] != "" {
			query.Set(filter[i], filter[i+1])
		}
	}
	for {
		page, err := Get[page[Item]](ctx, c, path+"?"+query.Encode())
		if err != nil {
			return nil, err
		}
		if items = append(items, page.Items...); page.Next == "" {
			return items, nil
		}
		query.Set("after", page.Next)
	}
}

// CopyFile writes an attempt's file from an offset, and returns the next offset.
func (c *Client) CopyFile(ctx context.Context, w io.Writer, id job.AttemptID, name string, offset int64) (int64, error) {
	resp, err := c.do(ctx, http.MethodGet, fmt.Sprintf(prefix+"/attempts/%s/files/%s?offset=%d", id, url.PathEscape(name), offset), nil)
	if err != nil {
		return offset, err
	}
	defer resp.Body.Close()
	if n, err := io.Copy(w, resp.Body); err != nil {
		return offset + n, err
	}
	return strconv.ParseInt(resp.Header.Get("Next-Offset"), 10, 64)
}
