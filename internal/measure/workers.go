package measure

import (
	"cmp"
	"strconv"

	"gpusweep/internal/job"
)

// Workers is what InferenceX's results say of a multi-node point's two sides.
type Workers struct {
	KVTransfer string `json:"kv_p2p_transfer,omitempty" doc:"The library that carried KV from prefill to decode"`

	PrefillWorkers     int    `json:"prefill_num_workers" doc:"How many prefill workers there were"`
	PrefillTP          int    `json:"prefill_tp" doc:"The tensor-parallel size of each prefill worker"`
	PrefillPP          int    `json:"prefill_pp" doc:"The pipeline-parallel size of each prefill worker"`
	PrefillDCP         int    `json:"prefill_dcp_size" doc:"The decode context-parallel size of each prefill worker"`
	PrefillPCP         int    `json:"prefill_pcp_size" doc:"The prefill context-parallel size of each prefill worker"`
	PrefillEP          int    `json:"prefill_ep" doc:"The expert-parallel size of each prefill worker"`
	PrefillDPAttention string `json:"prefill_dp_attention" doc:"Whether the prefill workers' attention was data-parallel, as the text true or false"`
	PrefillGPUs        int    `json:"num_prefill_gpu" doc:"How many GPUs the prefill workers had"`
	PrefillHardware    string `json:"prefill_hw,omitempty" doc:"The hardware of the prefill workers"`

	DecodeWorkers     int    `json:"decode_num_workers" doc:"How many decode workers there were"`
	DecodeTP          int    `json:"decode_tp" doc:"The tensor-parallel size of each decode worker"`
	DecodePP          int    `json:"decode_pp" doc:"The pipeline-parallel size of each decode worker"`
	DecodeDCP         int    `json:"decode_dcp_size" doc:"The decode context-parallel size of each decode worker"`
	DecodePCP         int    `json:"decode_pcp_size" doc:"The prefill context-parallel size of each decode worker"`
	DecodeEP          int    `json:"decode_ep" doc:"The expert-parallel size of each decode worker"`
	DecodeDPAttention string `json:"decode_dp_attention" doc:"Whether the decode workers' attention was data-parallel, as the text true or false"`
	DecodeGPUs        int    `json:"num_decode_gpu" doc:"How many GPUs the decode workers had"`
	DecodeHardware    string `json:"decode_hw,omitempty" doc:"The hardware of the decode workers"`
}

// describeWorkers adds the keys of a multi-node point, and sums its sides up as InferenceX's agentic results do.
func (id *Identity) describeWorkers(p job.Point) {
	prefill, decode := *p.Prefill, *p.Decode
	if !p.TransfersKV() {
		// An aggregated row repeats its sizes on the decode side, where they would count twice.
		decode = job.Workers{PP: 1, DCP: 1, PCP: 1, DPAttn: decode.DPAttn, Hardware: decode.Hardware}
	}
	id.Multinode = true
	id.Disagg = p.Disagg
	id.TP = prefill.TP + decode.TP
	id.EP = max(prefill.EP, decode.EP)
	id.DPAttention = strconv.FormatBool(prefill.DPAttn || decode.DPAttn)
	id.Workers = &Workers{
		KVTransfer: p.KVTransfer,

		PrefillWorkers:     prefill.Count,
		PrefillTP:          prefill.TP,
		PrefillPP:          prefill.PP,
		PrefillDCP:         prefill.DCP,
		PrefillPCP:         prefill.PCP,
		PrefillEP:          prefill.EP,
		PrefillDPAttention: strconv.FormatBool(prefill.DPAttn),
		PrefillGPUs:        prefill.GPUs(),
		PrefillHardware:    prefill.Hardware,

		DecodeWorkers:     decode.Count,
		DecodeTP:          decode.TP,
		DecodePP:          decode.PP,
		DecodeDCP:         decode.DCP,
		DecodePCP:         decode.PCP,
		DecodeEP:          decode.EP,
		DecodeDPAttention: strconv.FormatBool(decode.DPAttn),
		DecodeGPUs:        decode.GPUs(),
		DecodeHardware:    decode.Hardware,
	}
}

// A division is the GPU counts that a point's throughputs are divided by.
type division struct {
	total, input, output float64
}

// divisionOf follows InferenceX. At fixed lengths, a disaggregated point's input is divided by its
// prefill GPUs and its output by its decode GPUs. Every other figure is divided by all GPUs.
func divisionOf(p job.Point) division {
	all := float64(max(p.GPUs(), 1))
	if p.Scenario == job.Agentic || !p.TransfersKV() {
		return division{total: all, input: all, output: all}
	}
	return division{total: all, input: float64(p.Prefill.GPUs()), output: float64(p.Decode.GPUs())}
}

// RolePower is the energy of each side of a disaggregated point.
type RolePower struct {
	PrefillJoules        float64 `json:"prefill_gpu_energy_j,omitempty" doc:"The energy of the prefill GPUs, in joules"`
	PrefillPerGPU        float64 `json:"prefill_avg_power_w,omitempty" doc:"The mean power of one prefill GPU, in watts"`
	PrefillPerInputToken float64 `json:"prefill_joules_per_input_token,omitempty" doc:"The energy of the prefill GPUs over the input tokens"`
	DecodeJoules         float64 `json:"decode_gpu_energy_j,omitempty" doc:"The energy of the decode GPUs, in joules"`
	DecodePerGPU         float64 `json:"decode_avg_power_w,omitempty" doc:"The mean power of one decode GPU, in watts"`
	DecodePerOutputToken float64 `json:"decode_joules_per_output_token,omitempty" doc:"The energy of the decode GPUs over the output tokens"`
}

// rolePower splits the energy of each GPU, with those of decode last, between the two sides.
func (s span) rolePower(energies []float64) RolePower {
	if s.decodeGPUs == 0 {
		return RolePower{}
	}
	prefillGPUs := s.gpus - s.decodeGPUs
	var prefill, decode float64
	for gpu, joules := range energies {
		if gpu < prefillGPUs {
			prefill += joules
		} else {
			decode += joules
		}
	}
	seconds := s.to.Sub(s.from).Seconds()
	return RolePower{
		PrefillJoules:        round(prefill, 3),
		PrefillPerGPU:        round(prefill/seconds/float64(prefillGPUs), 3),
		PrefillPerInputToken: round(prefill/s.input, 6),
		DecodeJoules:         round(decode, 3),
		DecodePerGPU:         round(decode/seconds/float64(s.decodeGPUs), 3),
		DecodePerOutputToken: round(decode/s.output, 6),
	}
}

// roleOf says which side a series is from, by the label that Dynamo gives it.
func roleOf(s Series) string {
	switch cmp.Or(s.Labels["dynamo_component"], s.Labels["component"]) {
	case "prefill":
		return "prefill"
	case "backend", "decode":
		return "decode"
	}
	return "combined"
}
