package measure

import (
	"slices"
	"time"
)

// RequestMetrics is computed over the measured requests that succeeded.
type RequestMetrics struct {
	QPS     QPS `json:"qps" doc:"The requests completed in each whole second"`
	Latency struct {
		TTFT              Stats `json:"ttft" doc:"Seconds from sending to the first chunk with content"`
		E2EL              Stats `json:"e2el" doc:"Seconds from sending to the last chunk with content"`
		ITL               Stats `json:"itl" doc:"Seconds between a request's output tokens, on average"`
		TPOT              Stats `json:"tpot" doc:"The same as itl"`
		Interactivity     Stats `json:"intvty" doc:"Output tokens per second per user: 1 over each statistic of itl"`
		E2EInteractivity  Stats `json:"e2e_norm_intvty" doc:"Output tokens per second per user, with the wait for the first token counted"`
		FullITL           Stats `json:"full_response_itl" doc:"As itl, but up to the end of the response and not its last content"`
		FullInteractivity Stats `json:"full_response_intvty" doc:"1 over each statistic of full_response_itl"`
	} `json:"latency" doc:"How long the requests took"`
	Tokens struct {
		Input          Stats `json:"input" doc:"The tokens in a prompt"`
		Output         Stats `json:"output_actual" doc:"The tokens in a reply"`
		OutputExpected Stats `json:"output_expected" doc:"The tokens that the trace asked for in a reply"`
	} `json:"tokens" doc:"How long the prompts and replies were"`
	Throughput Throughput `json:"throughput" doc:"Tokens per second, cached ones included"`
	Cache      struct {
		Theoretical *Number `json:"theoretical_cache_hit_rate" doc:"The hit rate that the traces' hashes allow, from 0 to 1"`
	} `json:"cache" doc:"What the traces allow a prefix cache to do"`
}

// QPS describes completions per whole second.
type QPS struct {
	Window  int  `json:"window_seconds,omitempty" doc:"The length of the windows that completions are counted in"`
	Samples *int `json:"samples,omitempty" doc:"How many windows there were"`
	Stats
}

// Throughput counts cached tokens too, from the first send to the last end.
type Throughput struct {
	Input    TokenRate `json:"input" doc:"Input tokens, over all GPUs"`
	Output   TokenRate `json:"output" doc:"Output tokens, over all GPUs"`
	Total    TokenRate `json:"total" doc:"Input and output tokens, over all GPUs"`
	Duration Number    `json:"duration_seconds" doc:"The time from the first send to the last end"`
	PerGPU   struct {
		Total  Number `json:"total_tput_tps" doc:"Input and output tokens per second"`
		Output Number `json:"output_tput_tps" doc:"Output tokens per second"`
		Input  Number `json:"input_tput_tps" doc:"Input tokens per second"`
	} `json:"per_gpu" doc:"The same rates for each GPU"`
}

// A TokenRate is tokens per second.
type TokenRate struct {
	PerSecond Number `json:"tokens_per_second" doc:"The tokens over the duration"`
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
