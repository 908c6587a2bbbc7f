package results

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Record is one request as the client saw it. Latencies are seconds from
// the send, and 0 where there is none.
type Record struct {
	Stream string    `json:"stream"`
	Turn   int       `json:"turn"`
	Lane   int       `json:"lane"`
	Warmup bool      `json:"warmup"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`

	TTFT float64 `json:"ttft"` // to the first content
	E2EL float64 `json:"e2el"` // to the last content
	Full float64 `json:"full"` // to the end of the response

	// These three are the server's counts.
	InputTokens  int  `json:"input_tokens"`
	OutputTokens int  `json:"output_tokens"`
	CachedTokens *int `json:"cached_tokens,omitempty"`

	// These four are the trace's.
	RecordedInput   int `json:"recorded_input_tokens"`
	RequestedOutput int `json:"requested_output_tokens"`
	HitBlocks       int `json:"theoretical_hit_blocks"`
	Blocks          int `json:"blocks"`

	Error *RequestError `json:"error,omitempty"`
}

// A RequestError says why a request failed.
type RequestError struct {
	Type    string `json:"type,omitempty"`
	Code    int    `json:"code,omitempty"`
	Message string `json:"message"`
}

func (e *RequestError) Error() string { return e.kind() + ": " + e.Message }

func (e *RequestError) kind() string {
	if e.Type == "" && e.Code != 0 {
		return strconv.Itoa(e.Code)
	}
	lead, _, _ := strings.Cut(e.Message, ":")
	return cmp.Or(e.Type, lead)
}

// RequestMetrics is computed over the measured requests that succeeded.
type RequestMetrics struct {
	QPS     QPS `json:"qps"`
	Latency struct {
		TTFT              Stats `json:"ttft"`
		E2EL              Stats `json:"e2el"`
		ITL               Stats `json:"itl"`
		TPOT              Stats `json:"tpot"`
		Interactivity     Stats `json:"intvty"`
		E2EInteractivity  Stats `json:"e2e_norm_intvty"`
		FullITL           Stats `json:"full_response_itl"`
		FullInteractivity Stats `json:"full_response_intvty"`
	} `json:"latency"`
	Tokens struct {
		Input          Stats `json:"input"`
		Output         Stats `json:"output_actual"`
		OutputExpected Stats `json:"output_expected"`
	} `json:"tokens"`
	Throughput Throughput `json:"throughput"`
	Cache      struct {
		Theoretical *Number `json:"theoretical_cache_hit_rate"`
	} `json:"cache"`
}

// QPS describes completions per whole second.
type QPS struct {
	Window  int  `json:"window_seconds,omitempty"`
	Samples *int `json:"samples,omitempty"`
	Stats
}

// Throughput counts cached tokens too, from the first send to the last end.
type Throughput struct {
	Input    TokenRate `json:"input"`
	Output   TokenRate `json:"output"`
	Total    TokenRate `json:"total"`
	Duration Number    `json:"duration_seconds"`
	PerGPU   struct {
		Total  Number `json:"total_tput_tps"`
		Output Number `json:"output_tput_tps"`
		Input  Number `json:"input_tput_tps"`
	} `json:"per_gpu"`
}

// A TokenRate is tokens per second.
type TokenRate struct {
	PerSecond Number `json:"tokens_per_second"`
}

func requestMetrics(records []Record, gpus int) RequestMetrics {
	// sample collects a quantity from the records that have it.
	sample := func(of func(*Record) float64) (values []float64) {
		for i := range records {
			if x := of(&records[i]); x > 0 {
				values = append(values, x)
			}
		}
		return values
	}
	itl := sample(func(r *Record) float64 { return r.perToken(r.E2EL) })
	fullITL := sample(func(r *Record) float64 { return r.perToken(r.Full) })

	var m RequestMetrics
	l := &m.Latency
	l.TTFT = describe(sample(func(r *Record) float64 { return r.TTFT }))
	l.E2EL = describe(sample(func(r *Record) float64 { return r.E2EL }))
	l.ITL, l.TPOT, l.Interactivity = describe(itl), describe(itl), describeRate(itl)
	l.FullITL, l.FullInteractivity = describe(fullITL), describeRate(fullITL)
	l.E2EInteractivity = describeRate(sample(func(r *Record) float64 { return r.E2EL / float64(max(r.OutputTokens, 1)) }))
	m.Tokens.Input = describe(sample(func(r *Record) float64 { return float64(r.InputTokens) }))
	m.Tokens.Output = describe(sample(func(r *Record) float64 { return float64(r.OutputTokens) }))
	m.Tokens.OutputExpected = describe(sample(func(r *Record) float64 { return float64(r.RequestedOutput) }))
	m.Cache.Theoretical = ratio(total(records, func(r *Record) int { return r.HitBlocks }), total(records, func(r *Record) int { return r.Blocks }))
	if len(records) > 0 {
		m.QPS, m.Throughput = qps(records), throughput(records, gpus)
	}
	return m
}

// perToken spreads the time after the first content over the tokens after the first.
func (r *Record) perToken(until float64) float64 {
	if r.OutputTokens < 2 || r.TTFT == 0 {
		return 0
	}
	return (until - r.TTFT) / float64(r.OutputTokens-1)
}

func total(records []Record, of func(*Record) int) *Number {
	var sum Number
	for i := range records {
		sum += Number(of(&records[i]))
	}
	return &sum
}

func byStart(a, b Record) int { return a.Start.Compare(b.Start) }
func byEnd(a, b Record) int   { return a.End.Compare(b.End) }

func throughput(records []Record, gpus int) Throughput {
	first := slices.MinFunc(records, byStart)
	t := Throughput{Duration: Number(slices.MaxFunc(records, byEnd).End.Sub(first.Start).Seconds())}
	if t.Duration <= 0 {
		return t
	}
	in := *total(records, func(r *Record) int { return r.InputTokens }) / t.Duration
	out := *total(records, func(r *Record) int { return r.OutputTokens }) / t.Duration
	t.Input, t.Output, t.Total = TokenRate{in}, TokenRate{out}, TokenRate{in + out}
	n := Number(max(gpus, 1))
	t.PerGPU.Input, t.PerGPU.Output, t.PerGPU.Total = in/n, out/n, (in+out)/n
	return t
}

func qps(records []Record) QPS {
	first := slices.MinFunc(records, byEnd).End
	span := slices.MaxFunc(records, byEnd).End.Sub(first)
	if span <= 0 {
		return QPS{}
	}
	windows := make([]float64, span/time.Second)
	for _, r := range records {
		if i := int(r.End.Sub(first) / time.Second); i < len(windows) {
			windows[i]++
		}
	}
	q := QPS{Window: 1, Samples: new(len(windows)), Stats: describe(windows)}
	if len(windows) == 0 {
		q.Mean = new(Number(float64(len(records)) / span.Seconds()))
	}
	return q
}
