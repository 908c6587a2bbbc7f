package agent

// An action is one thing that the agent does in an attempt's life on its node.
type action int

// The actions, in the order in which they happen. An attempt skips those that it does not need.
const (
	actionBegin    action = iota
	actionLaunch          // start the sandbox
	actionWatch           // wait for the runner to end
	actionStop            // kill whatever is left in the sandbox
	actionConclude        // journal how the attempt ended, which settles its job
	actionKeep            // wait while the sandbox is held open for a person
	actionDestroy         // remove a kept sandbox, or an unpacked image
	actionFree            // journal that nothing is left, which frees the node
	actionDone
)

// A situation is what is known of an attempt between two actions.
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

// actionAfter returns the next action that the attempt needs.
func (s situation) actionAfter(last action) action {
	next := last + 1
	for next < actionDone && !s.needs(next) {
		next++
	}
	return next
}

// needs reports whether an action applies. A result waits for nothing slow: not
// for survivors, a kept sandbox or an image's removal. The node waits for all three.
func (s situation) needs(candidate action) bool {
	switch candidate {
	case actionLaunch:
		return !s.launched && !s.unwanted && !s.concluded
	case actionWatch:
		return s.hasSandbox && !s.watched && !s.concluded
	case actionStop:
		return s.hasSandbox && !s.kept
	case actionConclude:
		return !s.concluded
	case actionKeep:
		return s.hasSandbox && s.kept
	case actionDestroy:
		return s.hasSandbox && (s.kept || s.unpacked)
	case actionFree:
		return !s.survivors
	default:
		return false
	}
}
