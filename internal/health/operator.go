package health

import (
	"fmt"
	"slices"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

// An Order is an operator's decision about a node.
type Order struct {
	Reason string    `json:"reason" minLength:"1" maxLength:"500" doc:"Why the order is given"`
	By     string    `json:"by,omitempty" maxLength:"200" doc:"Who gives it; with authentication, the token's name is used instead"`
	Trait  job.Trait `json:"trait,omitempty" enum:"kv-offload,spec-decoding,kv-transfer,wide" doc:"Absent means all work"`
	// Exact tells the case that covers all work from every case, which an order without a trait otherwise means.
	Exact bool `json:"exact,omitempty" doc:"Without a trait, lift only what covers all work, and leave what is for one trait"`
	// Force makes a release skip probation.
	Force bool `json:"force,omitempty" doc:"Release without probation"`
}

// An Instruction carries out an order on a node, or says why it cannot.
type Instruction func(n *node.Node, o Order, now time.Time) (Event, error)

// event describes the order once it is carried out. The participle says what was done to the node, as in "cordoned".
func (o Order) event(n *node.Node, state node.State, now time.Time, participle string) Event {
	by := ""
	if o.By != "" {
		by = " by " + o.By
	}
	evidence := fmt.Sprintf("%s was %s%s%s: %s", n.Name, participle, forTrait(o.Trait), by, o.Reason)
	return Event{At: now, Pool: n.Pool, Kind: OfNode, Subject: n.Name, State: string(state), Evidence: evidence}
}

// concerns reports whether the order is about a case: it names the case's trait, or means every case.
func (o Order) concerns(c node.Case) bool {
	everyCase := o.Trait == allWork && !o.Exact
	return everyCase || o.Trait == c.Trait
}

// Cordon keeps work off a node until an operator says otherwise. What is running finishes.
func Cordon(n *node.Node, o Order, now time.Time) (Event, error) {
	e := o.event(n, node.Cordoned, now, "cordoned")
	n.Cases = slices.DeleteFunc(n.Cases, func(c node.Case) bool {
		return c.State == node.Cordoned && c.Trait == o.Trait
	})
	openCase(n, node.Case{State: node.Cordoned, Trait: o.Trait, Cause: node.Operator, Since: now, Evidence: e.Evidence})
	n.Summarize()
	return e, nil
}

// Uncordon lifts the cordon for a trait or, with none given, every cordon.
func Uncordon(n *node.Node, o Order, now time.Time) (Event, error) {
	applies := func(c node.Case) bool { return c.State == node.Cordoned && o.concerns(c) }
	if !slices.ContainsFunc(n.Cases, applies) {
		return Event{}, fmt.Errorf("%s has no cordon%s", n.Name, forTrait(o.Trait))
	}
	n.Cases = slices.DeleteFunc(n.Cases, applies)
	n.Summarize()
	return o.event(n, n.State, now, "uncordoned"), nil
}

// Release starts the probation of a quarantined node now or, with Force, clears the node outright.
func Release(n *node.Node, o Order, now time.Time) (Event, error) {
	applies := func(c node.Case) bool {
		return isAutomatic(c) && o.concerns(c) && (o.Force || c.State == node.Quarantined)
	}
	if !slices.ContainsFunc(n.Cases, applies) {
		return Event{}, fmt.Errorf("%s has no such quarantine; "+
			"uncordon lifts a cordon, and a forced release ends suspicion or probation", n.Name)
	}
	if o.Force {
		n.Cases = slices.DeleteFunc(n.Cases, applies)
		n.ScoredFrom = now
		n.Summarize()
		return o.event(n, node.Healthy, now, "released without probation"), nil
	}
	e := o.event(n, node.Probation, now, "released to probation")
	for i := range n.Cases {
		c := &n.Cases[i]
		if applies(*c) {
			c.State = node.Probation
			c.Since = now
			c.Evidence = e.Evidence
			c.Untested = nil
		}
	}
	n.Summarize()
	return e, nil
}

// Remove allows a retired node to be taken out of the fleet. Its standing is kept, in case it comes back.
func Remove(n *node.Node, o Order, now time.Time) (Event, error) {
	switch {
	case n.Removed:
		return Event{}, fmt.Errorf("%s is removed already", n.Name)
	case n.Online:
		return Event{}, fmt.Errorf("%s is online, and would register again; stop its agent first, or cordon it", n.Name)
	case o.Trait != allWork:
		return Event{}, fmt.Errorf(
			"a node is removed for all work; to keep only %s jobs off %s, cordon it", o.Trait, n.Name)
	}
	return o.event(n, "removed", now, "removed"), nil
}
