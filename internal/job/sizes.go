package job

import (
	"fmt"
	"strings"
)

// Sizes are the parallel sizes of one worker, as InferenceX counts them. With DPAttn, each of the TP
// ranks has attention of its own, whether its engine calls those ranks tensor- or data-parallel.
type Sizes struct {
	TP, PP, EP, DCP, PCP int
	DPAttn               bool
	// DP is how many data-parallel copies of the other sizes there are. It is 0 for one.
	DP int
}

// Sizes returns those of each of the workers.
func (w *Workers) Sizes() Sizes {
	return Sizes{TP: w.TP, PP: w.PP, EP: w.EP, DCP: w.DCP, PCP: w.PCP, DPAttn: w.DPAttn, DP: w.DP}
}

// SetSizes gives each of the workers other sizes. If those take other GPUs, the stated count no longer holds.
func (w *Workers) SetSizes(s Sizes) {
	if s.GPUs() != w.Sizes().GPUs() {
		w.WorkerGPUs = 0
	}
	w.TP, w.PP, w.EP, w.DCP, w.PCP = s.TP, s.PP, s.EP, s.DCP, s.PCP
	w.DPAttn, w.DP = s.DPAttn, s.DP
}

// GPUs is how many GPUs the worker occupies. EP and DCP divide the work among the same ones.
func (s Sizes) GPUs() int { return s.TP * s.PP * s.PCP * max(s.DP, 1) }

// String names the sizes, as in "tp8 ep8 dpa". It leaves out those that are 1, apart from TP.
func (s Sizes) String() string {
	words := []string{fmt.Sprintf("tp%d", s.TP)}
	for _, dim := range []struct {
		name string
		size int
	}{{"dp", s.DP}, {"pp", s.PP}, {"ep", s.EP}, {"dcp", s.DCP}, {"pcp", s.PCP}} {
		if dim.size > 1 {
			words = append(words, fmt.Sprintf("%s%d", dim.name, dim.size))
		}
	}
	if s.DPAttn {
		words = append(words, "dpa")
	}
	return strings.Join(words, " ")
}
