package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/plan"
	"gpusweep/internal/retry"
)

// checkBackoff starts quickly, for services, and ends slowly, for engines that load for many minutes.
var checkBackoff = retry.Backoff{First: 50 * time.Millisecond, Max: time.Second}

// patient is for a gang's checks, which set their own time limits. It uses no proxy.
var patient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// await tries a check until it passes or its time is up. The model is what a completion asks for.
func (m *member) await(ctx context.Context, check plan.Check, model string) error {
	err := keepTrying(ctx, check.Timeout.Duration(), func(ctx context.Context) error { return try(ctx, check, model) })
	if err == nil || ctx.Err() != nil {
		return err
	}
	// The last answer is only logged: it is no sign of an error on this host.
	m.run.logf("the last check of %s: %v", check.Target, err)
	return fmt.Errorf("the %s on %s was not ready after %s", check.Process, m.Hosts[check.Member].Name, check.Timeout.Duration())
}

// keepTrying repeats an action until it succeeds. It returns the last error after the limit, or why ctx ended.
func keepTrying(ctx context.Context, limit time.Duration, action func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	backoff := checkBackoff
	for {
		err := action(limited)
		if err == nil {
			return nil
		}
		if retry.Sleep(limited, backoff.Next()) {
			continue
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}
}

// try makes a check once.
func try(ctx context.Context, check plan.Check, model string) error {
	if check.Kind == plan.CheckCompletion {
		// The first request may compile kernels for minutes, so it has all of the check's time.
		return tryCompletion(ctx, check.Target, model)
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if check.Kind == plan.CheckTCP {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", check.Target)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	body, err := request(ctx, http.MethodGet, check.Target, nil)
	if err != nil || check.Kind == plan.CheckHTTP {
		return err
	}
	return judgeListing(check, body)
}

func tryCompletion(ctx context.Context, url, model string) error {
	body, err := json.Marshal(struct {
		Model     string `json:"model"`
		Prompt    string `json:"prompt"`
		MaxTokens int    `json:"max_tokens"`
	}{Model: model, Prompt: "Are you ready?", MaxTokens: 1})
	if err != nil {
		return err
	}
	_, err = request(ctx, http.MethodPost, url, body)
	return err
}

// request returns the body of a reply, and an error unless its status is 200.
func request(ctx context.Context, method, url string, body []byte) ([]byte, error) {
	const maxReply = 16 << 20
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := patient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %.200s", resp.Status, strings.TrimSpace(string(reply)))
	}
	return reply, nil
}

// A listing is what any of the frontends says of its models or its workers.
type listing struct {
	// Data is in a reply to /v1/models.
	Data []json.RawMessage `json:"data"`
	// Instances is Dynamo's.
	Instances []struct {
		Endpoint  string `json:"endpoint"`
		Component string `json:"component"`
	} `json:"instances"`
	// Stats is that of SGLang's router.
	Stats struct {
		Prefill int `json:"prefill_count"`
		Decode  int `json:"decode_count"`
		Regular int `json:"regular_count"`
	} `json:"stats"`
}

// judgeListing returns an error unless a frontend lists all that a check expects.
func judgeListing(check plan.Check, body []byte) error {
	var l listing
	if err := json.Unmarshal(body, &l); err != nil {
		return fmt.Errorf("reading the reply: %w", err)
	}
	var prefill, decode int
	switch check.Kind {
	case plan.CheckModels:
		if len(l.Data) == 0 {
			return errors.New("no model is listed")
		}
		return nil
	case plan.CheckSGLangRouter:
		prefill = l.Stats.Prefill
		decode = l.Stats.Decode + l.Stats.Regular
	case plan.CheckDynamo:
		for _, instance := range l.Instances {
			switch {
			case instance.Endpoint != "generate":
			case instance.Component == "prefill":
				prefill++
			case slices.Contains([]string{"decode", "backend", "tensorrt_llm"}, instance.Component):
				decode++
			}
		}
	default:
		return fmt.Errorf("this agent cannot make a check of kind %q; upgrade it", check.Kind)
	}
	if prefill < check.Prefill || decode < check.Decode {
		return fmt.Errorf("%d of %d prefill and %d of %d decode engines have registered", prefill, check.Prefill, decode, check.Decode)
	}
	return nil
}
