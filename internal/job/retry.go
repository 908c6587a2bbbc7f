package job

import (
	"fmt"
	"slices"
	"time"
)

// backOffStep is the wait after each failure of shared infrastructure, such as
// a rate-limited registry. Retrying at once would spend every try in seconds.
const backOffStep = 2 * time.Minute

// maxInterruptions ends a job whose every log says that it was interrupted. A
// preemption that Slurm confirms stops an attempt instead, and has no limit.
const maxInterruptions = 10

// Counted reports whether the attempt used up one of its job's tries.
func (a Attempt) Counted() bool {
	return a.State == AttemptFailed && !a.Refunded && !a.Void && a.Failure.Action != NoAction
}

// A Retry is what becomes of a job that has no result and nothing running.
type Retry struct {
	// GiveUp, if not empty, is why the job has failed.
	GiveUp string
	Wait   time.Duration
}

// NextTry decides from a job's attempts, oldest first.
func NextTry(attempts []Attempt) Retry {
	interrupted := slices.DeleteFunc(slices.Clone(attempts), func(a Attempt) bool { return a.State != AttemptFailed || a.Refunded || a.Failure.Action != NoAction })
	if n := len(interrupted); n >= maxInterruptions {
		return Retry{GiveUp: fmt.Sprintf("interrupted %d times: %s", n, interrupted[n-1].Failure.Brief())}
	}
	attempts = slices.DeleteFunc(slices.Clone(attempts), func(a Attempt) bool { return !a.Counted() })
	if len(attempts) == 0 {
		return Retry{}
	}
	var nodes []string
	configFaults := 0
	for _, a := range attempts {
		if !slices.Contains(nodes, a.Node) {
			nodes = append(nodes, a.Node)
		}
		if a.Failure.Action == Confirm {
			configFaults++
		}
	}
	switch last := attempts[len(attempts)-1]; {
	case last.Purpose == Diagnosis:
		return Retry{GiveUp: last.Failure.Brief()}
	case len(attempts) < MaxTries && configFaults < 2:
		if last.Failure.Action == BackOff {
			return Retry{Wait: time.Duration(len(attempts)) * backOffStep}
		}
		return Retry{}
	case len(nodes) == 1:
		return Retry{GiveUp: fmt.Sprintf("failed %d times, all on %s, so whether the node or the config is at fault is undetermined: %s", len(attempts), last.Node, last.Failure.Brief())}
	default:
		return Retry{GiveUp: fmt.Sprintf("failed on %d nodes: %s", len(nodes), last.Failure.Brief())}
	}
}
