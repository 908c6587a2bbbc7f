package health

import (
	"fmt"
	"slices"

	"gpusweep/internal/fleet"
	"gpusweep/internal/node"
)

// exclusionCap is how many nodes verdicts may take out: a third of the pool, or one node of two.
// It stops a mistake, or a job that upsets every GPU that it touches, from emptying a pool.
func (r *review) exclusionCap() int {
	if r.size == 2 {
		return 1
	}
	return r.size / 3
}

func isAutomatic(c node.Case) bool { return c.Cause != node.Operator }

func isHardware(c node.Case) bool { return c.Cause == node.Hardware }

// othersOut counts the nodes besides n that have a case of some kind.
func (r *review) othersOut(n *node.Node, kind func(node.Case) bool) int {
	count := 0
	for i := range r.Nodes {
		other := &r.Nodes[i]
		if other != n && slices.ContainsFunc(other.Cases, kind) {
			count++
		}
	}
	return count
}

// hasRoomToExclude reports whether the cap allows a new case against a node.
func (r *review) hasRoomToExclude(n *node.Node, cause node.Cause) bool {
	out := r.othersOut(n, isAutomatic)
	if cause != node.Hardware {
		return out < r.exclusionCap()
	}
	// The kernel's word outweighs an inference, so only other hardware faults use up its share.
	// It may take out a pool's only node, but not the last of several.
	if out == 0 || slices.ContainsFunc(n.Cases, isHardware) {
		return true
	}
	return r.othersOut(n, isHardware) < r.exclusionCap() && out < r.size-1
}

// alert notes a case that the cap does not allow. A node has one alert at a time.
func (r *review) alert(n *node.Node, cause node.Cause, attempts []*Attempt, grounds string) {
	outranksCurrent := cause == node.Hardware && n.AlertCause != node.Hardware
	if n.Alert != "" && !outranksCurrent {
		return
	}
	n.AlertCause = cause
	n.Alert = fmt.Sprintf("%s stays in service only because %d of the pool's %d nodes are out already: %s.",
		n.Name, r.othersOut(n, isAutomatic), r.size, grounds)
	if r.size <= 1 {
		n.Alert = n.Name + " keeps failing, but with no other node to compare with, " +
			"whether it or the config is at fault is undetermined."
	}
	r.record(fleet.OfNode, n.Name, "alert", attempts, n.Alert)
	r.changed(n)
}

// clearAlert removes a node's alert if it has this cause.
func (r *review) clearAlert(n *node.Node, cause node.Cause) {
	if n.Alert == "" || n.AlertCause != cause {
		return
	}
	n.Alert = ""
	n.AlertCause = ""
	r.changed(n)
}
