package measure

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"gpusweep/internal/job"
)

// InferenceX's fixed-length load sends these numbers of requests for each lane,
// with lengths that are uniform between RangeRatio of the stated one and all of it.
const (
	WarmupPerLane   = 2
	RequestsPerLane = 10
	RangeRatio      = 0.8
)

// Fixed is the result of a run at fixed sequence lengths or of a workload, in InferenceX's flat form.
type Fixed struct {
	FixedFields
	// Stats is keyed like "p99.9_ttft", in seconds, and is flattened into the JSON.
	Stats map[string]float64

	server ServerMetrics
	// ofScript is set if a script worked out the figures.
	ofScript bool
	// scriptConc is the concurrency that a script says that it ran, or 0.
	scriptConc int
}

// FixedFields are the fields of a Fixed apart from its statistics.
type FixedFields struct {
	Identity
	ISL          int     `json:"isl" doc:"The length of a prompt, in tokens"`
	OSL          int     `json:"osl" doc:"The length of a reply, in tokens"`
	PerGPU       float64 `json:"tput_per_gpu" doc:"Input and output tokens per second for each GPU"`
	OutputPerGPU float64 `json:"output_tput_per_gpu" doc:"Output tokens per second for each GPU that decodes"`
	InputPerGPU  float64 `json:"input_tput_per_gpu" doc:"Input tokens per second for each GPU that prefills"`
	Common
}

// newFixed starts a result from its total and output tokens per second.
func newFixed(p job.Point, total, output float64) *Fixed {
	gpus := divisionOf(p)
	fields := FixedFields{
		Identity:     identify(p),
		ISL:          p.ISL,
		OSL:          p.OSL,
		PerGPU:       total / gpus.total,
		OutputPerGPU: output / gpus.output,
		InputPerGPU:  (total - output) / gpus.input,
		Common:       Common{Power: &Power{Schema: powerSchema}},
	}
	return &Fixed{FixedFields: fields, Stats: map[string]float64{}}
}

// NewFixed aggregates a run whose measured phase took some seconds. gaps are those of its successful requests.
func NewFixed(p job.Point, seen Observed, gaps *Gaps, seconds float64) *Fixed {
	p.Scenario = job.FixedSeqLen
	measured := successes(seen.Records)
	span := spanOf(p, measured)
	f := newFixed(p, (span.input+span.output)/seconds, span.output/seconds)
	f.span = span
	f.server = serverMetrics(seen.Server, measured)
	f.evidence = evidenceOf(p, seen, measured)
	f.evidence.seconds = seconds
	f.served = servedOf(p, seen.Records, seconds)

	f.describe("ttft", sample(measured, func(r *Record) float64 { return r.TTFT }))
	f.describe("e2el", sample(measured, func(r *Record) float64 { return r.E2EL }))
	var perToken []float64
	for i := range measured {
		if r := &measured[i]; r.OutputTokens > 1 {
			perToken = append(perToken, r.perToken(r.E2EL))
		}
	}
	f.describe("tpot", perToken)
	if gaps.count > 0 {
		mean, std := gaps.moments()
		f.setAll("itl", mean, std, gaps.percentile)
	}
	return f
}

func (f *Fixed) describe(metric string, sample []float64) {
	if len(sample) == 0 {
		return
	}
	slices.Sort(sample)
	mean, std := moments(sample)
	f.setAll(metric, mean, std, func(p float64) float64 { return percentile(sample, p) })
}

func (f *Fixed) setAll(metric string, mean, std float64, percentile func(float64) float64) {
	f.set("mean_"+metric, mean)
	f.set("std_"+metric, std)
	f.set("median_"+metric, percentile(50))
	f.set("p90_"+metric, percentile(90))
	if p := f.evidence.point; p.Workload != "" || p.Level().Kind != job.AtOnce { // InferenceX has no such loads
		f.set("p75_"+metric, percentile(75))
		f.set("p95_"+metric, percentile(95))
	}
	f.set("p99_"+metric, percentile(99))
	f.set("p99.9_"+metric, percentile(99.9))
}

// set records a statistic. Interactivity is the reciprocal of each statistic of TPOT.
func (f *Fixed) set(key string, seconds float64) {
	f.Stats[key] = seconds
	if statistic, ok := strings.CutSuffix(key, "_tpot"); ok && seconds > 0 {
		f.Stats[statistic+"_intvty"] = 1 / seconds
	}
}

// MarshalJSON implements json.Marshaler.
func (f *Fixed) MarshalJSON() ([]byte, error) {
	flat, err := membersOf(f.FixedFields)
	if err != nil {
		return nil, err
	}
	if f.Multinode {
		// At fixed lengths, InferenceX gives these only for each side.
		for _, key := range []string{"tp", "ep", "dp_attention"} {
			delete(flat, key)
		}
	}
	stats, err := membersOf(f.Stats)
	if err != nil {
		return nil, err
	}
	maps.Copy(flat, stats)
	return json.Marshal(flat)
}

// membersOf returns the members of a value's JSON object.
func membersOf[T any](value T) (map[string]json.RawMessage, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var members map[string]json.RawMessage
	err = json.Unmarshal(data, &members)
	return members, err
}

// Summary returns the figures that tables and charts show.
func (f *Fixed) Summary() job.Summary {
	s := f.summary(f.PerGPU, f.OutputPerGPU, f.latency())
	if f.evidence.point.Workload != "" {
		s.CacheHitRate = (*float64)(f.server.Cache.OverallHitRate)
	}
	return s
}

func (f *Fixed) latency() job.Latency {
	of := func(metric string) job.Statistics {
		return job.Statistics{
			Mean: f.Stats["mean_"+metric],
			P50:  f.Stats["median_"+metric],
			P75:  f.Stats["p75_"+metric],
			P90:  f.Stats["p90_"+metric],
			P95:  f.Stats["p95_"+metric],
			P99:  f.Stats["p99_"+metric],
			P999: f.Stats["p99.9_"+metric],
		}
	}
	return job.Latency{
		TTFT:          of("ttft"),
		E2EL:          of("e2el"),
		TPOT:          of("tpot"),
		ITL:           of("itl"),
		Interactivity: of("intvty"),
	}
}

func (f *Fixed) metrics() (json.RawMessage, error) { return json.Marshal(f) }

// keepsLanesBusy reports whether each request was sent as soon as another had ended, and all were of about one length.
func (f *Fixed) keepsLanesBusy() bool {
	p := f.evidence.point
	paced := f.Run != nil && f.Run.RequestRate > 0
	return p.Level().Kind == job.AtOnce && p.Workload == "" && !paced
}

func (f *Fixed) check(c *checker) {
	for _, key := range slices.Sorted(maps.Keys(f.Stats)) {
		if f.Stats[key] < 0 {
			c.fail(invalidf("it has a %s of %g s", key, f.Stats[key]))
		}
	}
	c.serverFigures(&f.server)
	c.concurrency(f.scriptConc)
	if f.ofScript {
		c.statistics(f.Stats)
	}
	if f.keepsLanesBusy() {
		c.lanes(cmp.Or(f.scriptConc, f.Conc), f.latency())
	}
	if c.evidence.point.Workload != "" {
		return // its prompts may share prefixes
	}
	hitRate := f.server.Cache.OverallHitRate
	if c.evidence.point.TransfersKV() {
		hitRate = f.server.Cache.GPUHitRate // decode counts all that prefill sends it as an external hit
	}
	c.noSharedPrefix(hitRate)
}
