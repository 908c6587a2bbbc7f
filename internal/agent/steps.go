package agent

// A step is one part of an attempt's life on its node.
type step int

// The steps, in the order in which they happen. An attempt skips those that it does not need.
const (
	stepBegin    step = iota
	stepLaunch        // start the sandbox
	stepWatch         // wait for the runner to end
	stepStop          // kill whatever is left in the sandbox
	stepConclude      // journal how the attempt ended, which settles its job
	stepKeep          // wait while the sandbox is held open for a person
	stepDestroy       // remove a kept sandbox, or an unpacked image
	stepFree          // journal that nothing is left, which frees the node
	stepDone
)

// A situation is what is known of an attempt between two steps.
type situation struct {
	// launched says that some agent has begun to start the sandbox.
	launched bool
	// unwanted says that the attempt is cancelled or evicted.
	unwanted bool
	// hasSandbox says that a sandbox was recorded, whether or not it started.
	hasSandbox bool
	// unpacked says that the sandbox has a copy of its image, which is slow to remove.
	unpacked bool
	// kept says that the runner has ended and is holding the sandbox open.
	kept bool
	// watched says that the runner is not to be waited for: it is gone, or never started.
	watched bool
	// concluded says that the attempt's end is in the journal.
	concluded bool
	// survivors says that some of the sandbox's processes could not be killed.
	survivors bool
}

// stepAfter returns the next step that the attempt needs.
func (s situation) stepAfter(last step) step {
	next := last + 1
	for next < stepDone && !s.needs(next) {
		next++
	}
	return next
}

// needs reports whether a step applies. A result waits for nothing slow: not
// for survivors, a kept sandbox or an image's removal. The node waits for all three.
func (s situation) needs(candidate step) bool {
	switch candidate {
	case stepLaunch:
		return !s.launched && !s.unwanted && !s.concluded
	case stepWatch:
		return s.hasSandbox && !s.watched && !s.concluded
	case stepStop:
		return s.hasSandbox && !s.kept
	case stepConclude:
		return !s.concluded
	case stepKeep:
		return s.hasSandbox && s.kept
	case stepDestroy:
		return s.hasSandbox && (s.kept || s.unpacked)
	case stepFree:
		return !s.survivors
	default:
		return false
	}
}
