package vllm

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Fault is a way for the stand-in to go wrong.
type Fault struct {
	Kind FaultKind
	// OffloadOnly spares servers that do not offload KV.
	OffloadOnly bool
}

// FaultKind is what goes wrong.
type FaultKind string

// The faults. The first three strike a few requests in.
const (
	Crash      FaultKind = "crash"  // an illegal memory access kills the engine
	Hang       FaultKind = "hang"   // no more tokens, though /health still answers
	Errors     FaultKind = "errors" // every third measured request fails
	Slow       FaultKind = "slow"   // steps take twice as long
	NeverReady FaultKind = "never-ready"
	BadNIC     FaultKind = "bad-nic" // KV transfers to or from the host time out, a few requests in
)

// faultAfter is how many requests succeed first.
const faultAfter = 2

// ParseFault reads "KIND" or "KIND:offload". The empty string is no fault.
func ParseFault(text string) (Fault, error) {
	kind, offloadOnly := strings.CutSuffix(text, ":offload")
	if text != "" && !slices.Contains([]FaultKind{Crash, Hang, Errors, Slow, NeverReady, BadNIC}, FaultKind(kind)) {
		return Fault{}, fmt.Errorf("fault %q is not crash, hang, errors, slow, never-ready or bad-nic, "+
			"with or without :offload", text)
	}
	return Fault{FaultKind(kind), offloadOnly}, nil
}

var (
	errOutOfMemory = errors.New("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 5.25 GiB. " +
		"GPU 0 has a total capacity of 268.59 GiB of which 1.12 GiB is free")
	errEngineDead = errors.New("vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. " +
		"See stack trace (above) for the root cause")
)

func (s *server) logCrash() {
	platform, code := "CUDA", "cudaErrorIllegalAddress"
	if s.AMD {
		platform, code = "HIP", "hipErrorIllegalAddress"
	}
	s.logf("Worker_TP0", "ERROR", "WorkerProc hit an exception.")
	s.logf("Worker_TP0", "ERROR", "torch.AcceleratorError: %s error: an illegal memory access was encountered",
		platform)
	s.logf("Worker_TP0", "ERROR", "Search for `%s' in the runtime's documentation for more information.", code)
	s.logf("EngineCore", "ERROR", "Worker proc VllmWorker-0 died unexpectedly, shutting down executor.")
}
