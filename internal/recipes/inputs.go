package recipes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// ParseInputs reads a point with the facts of a host to render it for: the
// point's fields under InferenceX's names, and a "host" object.
func ParseInputs(data []byte) (job.Point, node.Facts, error) {
	var in struct {
		job.Point
		Host struct {
			Staged      bool     `json:"model-staged"`
			ShmGiB      int64    `json:"shm-free-gib"`
			MECFirmware int      `json:"mec-firmware"`
			RDMA        []string `json:"rdma-active"`
		} `json:"host"`
	}
	in.Point = job.Point{Scenario: job.Agentic, SpecDecoding: "none", PP: 1, DCP: 1, PCP: 1, EP: 1}
	if err := json.Unmarshal(data, &in); err != nil {
		return job.Point{}, node.Facts{}, err
	}
	if min(in.TP, in.PP, in.DCP, in.PCP, in.EP, in.Conc) < 1 || in.Model == "" {
		return job.Point{}, node.Facts{}, errors.New("a point needs a model, and tp, conc and the other sizes above 0")
	}
	switch in.Scenario {
	case job.Agentic:
		in.Duration = cmp.Or(in.Duration, officialDuration)
	case job.FixedSeqLen:
	default:
		return job.Point{}, node.Facts{}, fmt.Errorf("the scenario is %s or %s, not %q", job.Agentic, job.FixedSeqLen, in.Scenario)
	}
	facts := node.Facts{
		GPUs:        in.GPUs(),
		Shm:         in.Host.ShmGiB * gib,
		MECFirmware: in.Host.MECFirmware,
		RDMA:        in.Host.RDMA,
	}
	if in.Host.Staged {
		facts.Models = []string{path.Base(in.Model)}
	}
	return in.Point, facts, nil
}
