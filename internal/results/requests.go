package results

import (
	"slices"
	"time"
)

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
	ttft := sample(records, func(r *Record) float64 { return r.TTFT })
	e2el := sample(records, func(r *Record) float64 { return r.E2EL })
	itl := sample(records, func(r *Record) float64 { return r.perToken(r.E2EL) })
	fullITL := sample(records, func(r *Record) float64 { return r.perToken(r.Full) })
	e2elPerToken := sample(records, func(r *Record) float64 { return r.E2EL / float64(max(r.OutputTokens, 1)) })

	var m RequestMetrics
	m.Latency.TTFT = describe(ttft)
	m.Latency.E2EL = describe(e2el)
	m.Latency.ITL = describe(itl)
	m.Latency.TPOT = m.Latency.ITL
	m.Latency.Interactivity = describeRate(itl)
	m.Latency.FullITL = describe(fullITL)
	m.Latency.FullInteractivity = describeRate(fullITL)
	m.Latency.E2EInteractivity = describeRate(e2elPerToken)

	m.Tokens.Input = describe(sample(records, inputTokens))
	m.Tokens.Output = describe(sample(records, outputTokens))
	m.Tokens.OutputExpected = describe(sample(records, askedOutput))

	hitBlocks := total(records, func(r *Record) float64 { return float64(r.HitBlocks) })
	blocks := total(records, func(r *Record) float64 { return float64(r.Blocks) })
	if blocks > 0 {
		m.Cache.Theoretical = new(Number(hitBlocks / blocks))
	}
	if len(records) > 0 {
		m.QPS = qps(records)
		m.Throughput = throughput(records, gpus)
	}
	return m
}

func throughput(records []Record, gpus int) Throughput {
	first := slices.MinFunc(records, byStart).Start
	last := slices.MaxFunc(records, byEnd).End
	seconds := Number(last.Sub(first).Seconds())
	if seconds <= 0 {
		return Throughput{Duration: seconds}
	}
	input := Number(total(records, inputTokens)) / seconds
	output := Number(total(records, outputTokens)) / seconds
	t := Throughput{
		Duration: seconds,
		Input:    TokenRate{input},
		Output:   TokenRate{output},
		Total:    TokenRate{input + output},
	}
	shares := Number(max(gpus, 1))
	t.PerGPU.Input = input / shares
	t.PerGPU.Output = output / shares
	t.PerGPU.Total = (input + output) / shares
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
