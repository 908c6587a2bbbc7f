package measure

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"gpusweep/internal/job"
)

// ReadScript reads the result file that one of InferenceX's scripts wrote for a point.
func ReadScript(p job.Point, data []byte) (Result, error) {
	if p.Scenario == job.FixedSeqLen {
		return ReadFixed(p, data)
	}
	return readAggregate(p, data)
}

// clientResult is the result file of InferenceX's fixed-length client, without its statistics.
type clientResult struct {
	Conc         int      `json:"max_concurrency"`
	Sent         *int     `json:"num_prompts"`
	Completed    *int     `json:"completed"`
	Total        *float64 `json:"total_token_throughput"`
	Output       *float64 `json:"output_throughput"`
	InputTokens  *float64 `json:"total_input_tokens"`
	OutputTokens *float64 `json:"total_output_tokens"`
	Duration     *float64 `json:"duration"`
	Start        float64  `json:"benchmark_start_time_unix"`
	End          float64  `json:"benchmark_end_time_unix"`
}

func (r *clientResult) validate() error {
	switch {
	case r.Completed == nil:
		return invalidf("the script's file has no number for completed")
	case *r.Completed < 0:
		return invalidf("the script's file has completed: %d", *r.Completed)
	case r.Sent != nil && *r.Sent < *r.Completed:
		return invalidf("the script's file has completed: %d, of num_prompts: %d", *r.Completed, *r.Sent)
	case r.Total == nil:
		return invalidf("the script's file has no number for total_token_throughput")
	case r.Output == nil:
		return invalidf("the script's file has no number for output_throughput")
	case *r.Completed == 0 && (r.Sent == nil || *r.Sent == 0):
		return invalidf("the script's file has completed: 0")
	case *r.Completed > 0 && r.InputTokens != nil && *r.InputTokens <= 0:
		return invalidf("the script's file has total_input_tokens: %g", *r.InputTokens)
	case *r.Completed > 0 && r.OutputTokens != nil && *r.OutputTokens <= 0:
		return invalidf("the script's file has total_output_tokens: %g", *r.OutputTokens)
	case r.Duration != nil && *r.Duration <= 0:
		return invalidf("the script's file has duration: %g", *r.Duration)
	}
	return nil
}

// seconds returns how long the measured phase took, by the best figures that the file has, or 0.
func (r *clientResult) seconds() float64 {
	switch {
	case r.Duration != nil:
		return *r.Duration
	case r.Start > 0 && r.End > r.Start:
		return r.End - r.Start
	case r.OutputTokens != nil && *r.Output > 0:
		return *r.OutputTokens / *r.Output
	}
	return 0
}

// ReadFixed converts the result file of InferenceX's fixed-length client.
func ReadFixed(p job.Point, data []byte) (*Fixed, error) {
	var client clientResult
	data, err := decodePython(data, &client)
	if err != nil {
		return nil, err
	}
	if err := client.validate(); err != nil {
		return nil, err
	}
	p.Scenario = job.FixedSeqLen
	f := newFixed(p, *client.Total, *client.Output)
	f.ofScript = true
	f.scriptConc = client.Conc
	f.span = client.span(p)
	f.evidence = client.evidence(p, f.span)
	if err := f.readStats(data); err != nil {
		return nil, err
	}
	return f, nil
}

func (r *clientResult) span(p job.Point) span {
	s := span{
		from:     time.UnixMicro(int64(r.Start * 1e6)),
		to:       time.UnixMicro(int64(r.End * 1e6)),
		gpus:     p.GPUs(),
		requests: float64(*r.Completed),
		// A file that does not count its tokens implies them.
		input:  (*r.Total - *r.Output) * r.seconds(),
		output: *r.Output * r.seconds(),
	}
	if r.InputTokens != nil {
		s.input = *r.InputTokens
	}
	if r.OutputTokens != nil {
		s.output = *r.OutputTokens
	}
	return s
}

func (r *clientResult) evidence(p job.Point, s span) evidence {
	// The client draws its own lengths, so only their range is known, and the middle of that.
	const middle = (1 + RangeRatio) / 2
	e := evidence{
		point:         p,
		lengthSlack:   1/middle - 1,
		seconds:       r.seconds(),
		usualRequests: cmp.Or(p.Requests, RequestsPerLane*p.Conc),
	}
	e.work.Completed = *r.Completed
	if r.Sent != nil {
		e.work.Failed = *r.Sent - *r.Completed
	}
	if s.requests > 0 {
		e.work.Input = job.Lengths{Asked: round(middle*float64(p.ISL), 2), Actual: round(s.input/s.requests, 2)}
		e.work.Output = job.Lengths{Asked: round(middle*float64(p.OSL), 2), Actual: round(s.output/s.requests, 2)}
	}
	return e
}

// readStats takes every statistic in milliseconds. A minor one that is not a number is left out.
func (f *Fixed) readStats(data []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		return invalidf("the script's file: %w", err)
	}
	for key, text := range members {
		name, isStatistic := strings.CutSuffix(key, "_ms")
		if !isStatistic {
			continue
		}
		var milliseconds *float64
		if err := json.Unmarshal(text, &milliseconds); err == nil && milliseconds != nil {
			f.set(name, *milliseconds/1000)
		}
	}
	for _, headline := range []string{"median_ttft", "median_tpot"} {
		if _, ok := f.Stats[headline]; ok {
			continue
		}
		if text, ok := members[headline+"_ms"]; ok {
			return invalidf("the script's file has %s_ms: %.40s", headline, text)
		}
		f.Warn("the script's result has no number for %s_ms", headline)
	}
	return nil
}

// readAggregate reads the result of an agentic script, which is in the aggregate form already.
func readAggregate(p job.Point, data []byte) (*Aggregate, error) {
	a := new(Aggregate)
	original, err := decodePython(data, a)
	if err != nil {
		return nil, err
	}
	failed := a.Total - a.Accounting.Warmup - a.Successful
	if a.Total <= 0 || a.Successful < 0 || a.Accounting.Warmup < 0 || failed < 0 {
		return nil, invalidf("the script's file has num_requests_total: %d, with %d successful and %d of the warm-up",
			a.Total, a.Successful, a.Accounting.Warmup)
	}
	a.original = original
	tokens := a.Requests.Tokens
	// InferenceX looks the expected lengths up by turn, which is only roughly right for subagents.
	a.evidence = evidence{point: p, lengthSlack: 0.5, seconds: float64(a.Requests.Throughput.Duration)}
	a.evidence.work = job.WorkDone{
		Completed: a.Successful,
		Failed:    failed,
		Input:     job.Lengths{Actual: tokens.Input.mean()},
		Output:    job.Lengths{Asked: tokens.OutputExpected.mean(), Actual: tokens.Output.mean()},
	}
	if a.Requests.Latency.TTFT.P50 == nil || a.Requests.Latency.Interactivity.P50 == nil {
		a.Warn("the script's result has no median TTFT or interactivity")
	}
	return a, nil
}

// decodePython decodes JSON as Python writes it, and returns it as standard JSON.
// Python writes NaN and Infinity, which JSON does not have. A member with such a value is left out.
func decodePython[T any](data []byte, into *T) (json.RawMessage, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	data = stringOrNonFinite.ReplaceAllFunc(data, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return []byte(nonFinite)
	})
	if json.Valid(data) {
		data = dropNonFinite(data)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return nil, invalidf("the script's file: %w", err)
	}
	return data, nil
}

// stringOrNonFinite matches whole strings too, so that nothing is found inside one.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// nonFinite stands for NaN or Infinity while a file is parsed.
const nonFinite = `"\u0000not finite"`

// dropNonFinite removes the members that are nonFinite, and makes such elements of arrays null.
func dropNonFinite(value json.RawMessage) json.RawMessage {
	if !bytes.Contains(value, []byte(nonFinite)) {
		return value
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) != nil {
		return bytes.ReplaceAll(value, []byte(nonFinite), []byte("null"))
	}
	for key, member := range members {
		if string(member) == nonFinite {
			delete(members, key)
		} else {
			members[key] = dropNonFinite(member)
		}
	}
	object, _ := json.Marshal(members) // its members are valid JSON
	return object
}
