package health

import (
	"fmt"

	"gpusweep/internal/fleet"
	"gpusweep/internal/job"
)

// An Arm describes an arm that has failed and has never passed, and so may be a bad config.
type Arm struct {
	ID    string
	Image string
	// Name is how people know it: its config and shape.
	Name string
	// ImagePassed says that some other arm has passed with its image.
	ImagePassed bool
	// Lowest is its job of lowest concurrency, the likeliest to pass.
	Lowest job.ID
	// LowestFailed says that the lowest job has run out of tries.
	LowestFailed bool
}

// findHold returns the hold on a subject, or nil.
func findHold(holds []fleet.Hold, kind fleet.Kind, subject string) *fleet.Hold {
	for i := range holds {
		if holds[i].Kind == kind && holds[i].Subject == subject {
			return &holds[i]
		}
	}
	return nil
}

// holdBadWork works out the holds afresh. A block stays until its arm passes, since blocked work adds no evidence.
func (r *review) holdBadWork() {
	before := r.Holds
	r.Holds = nil
	for _, h := range before {
		if h.Blocked && !r.hasPassed(h) {
			r.Holds = append(r.Holds, h)
		}
	}
	for _, arm := range r.pool.Unproven {
		if findHold(r.Holds, fleet.OfArm, arm.ID) == nil {
			r.judgeArm(arm, before)
		}
	}
	for _, h := range before {
		if findHold(r.Holds, h.Kind, h.Subject) == nil {
			evidence := fmt.Sprintf("The hold on %s %s is lifted: it has passed, or its failures no longer count.",
				h.Kind, h.Subject)
			r.record(h.Kind, h.Subject, "released", nil, evidence)
		}
	}
}

// hasPassed reports whether work under a hold has passed, as an attempt that was running when it began may.
func (r *review) hasPassed(h fleet.Hold) bool {
	passes := r.attemptsInPool(func(a *Attempt) bool { return a.Passed && h.Covers(a.Arm, a.Image) })
	return len(passes) > 0
}

// judgeArm holds an arm and its image if their failures warrant it, and blocks
// the arm once its lowest concurrency has failed on two nodes as well.
func (r *review) judgeArm(arm Arm, before []fleet.Hold) {
	// Commands without an image have nothing in common, with each other or with endpoints.
	if arm.Image != "" && !arm.ImagePassed && findHold(r.Holds, fleet.OfImage, arm.Image) == nil {
		r.holdIfWidespread(fleet.Hold{Kind: fleet.OfImage, Subject: arm.Image}, "Image "+arm.Image, before)
	}
	r.holdIfWidespread(fleet.Hold{Kind: fleet.OfArm, Subject: arm.ID}, arm.Name, before)
	imageHeld := !arm.ImagePassed && findHold(r.Holds, fleet.OfImage, arm.Image) != nil
	armHold := findHold(r.Holds, fleet.OfArm, arm.ID)

	outOfTries := armHold != nil && arm.LowestFailed
	if !imageHeld && !outOfTries {
		return
	}
	lowestFailures := r.failuresOnSoundNodes(func(a *Attempt) bool { return a.Job == arm.Lowest })
	if r.countPlaces(lowestFailures) < 2 {
		return
	}

	failures := r.failuresOnSoundNodes(func(a *Attempt) bool { return a.Arm == arm.ID })
	block := fleet.Hold{Kind: fleet.OfArm, Subject: arm.ID, Blocked: true, Since: r.now}
	block.Evidence = fmt.Sprintf("%s is blocked as a config fault: %s, even at its lowest load.",
		arm.Name, describeFailures(failures))
	r.record(fleet.OfArm, arm.ID, "blocked", failures, block.Evidence)
	if armHold != nil {
		*armHold = block
	} else {
		r.Holds = append(r.Holds, block)
	}
}

// holdIfWidespread adds a hold if its failures warrant it. One that was there before keeps its time and evidence.
func (r *review) holdIfWidespread(h fleet.Hold, name string, before []fleet.Hold) {
	failures := r.failuresOnSoundNodes(func(a *Attempt) bool { return h.Covers(a.Arm, a.Image) })
	if !r.isWidespread(h.Kind, failures) {
		return
	}
	if earlier := findHold(before, h.Kind, h.Subject); earlier != nil && !earlier.Blocked {
		r.Holds = append(r.Holds, *earlier)
		return
	}
	h.Since = r.now
	h.Evidence = fmt.Sprintf("%s is held to one attempt at a time: %s.", name, describeFailures(failures))
	r.record(h.Kind, h.Subject, "held", failures, h.Evidence)
	r.Holds = append(r.Holds, h)
}

func describeFailures(failures []*Attempt) string {
	latest := failures[len(failures)-1]
	text := fmt.Sprintf("it has never passed, and failed %d times on %d nodes (%s)",
		len(failures), countNodes(failures), latest.Class)
	if latest.Gang != 0 {
		return fmt.Sprintf("it has never passed, and failed on %d gangs (%s)", len(failures), latest.Class)
	}
	if nodes := mostNodesAlike(failures); nodes >= 2 {
		text += fmt.Sprintf(", with the same error on %d of them", nodes)
	}
	return text
}

// failuresOnSoundNodes returns the failures that fit a condition, except those that a case against their node explains.
func (r *review) failuresOnSoundNodes(keep func(*Attempt) bool) []*Attempt {
	return filter(r.failures(), func(a *Attempt) bool {
		return a.isOpenFailure() && !a.Secondary && keep(a) && !r.isUnderCase(a) && !r.anotherMemberExplains(a)
	})
}

// isWidespread reports whether failures are on too many nodes to be the nodes' fault.
// Two nodes are enough for an arm whose logs blame the config, or show the same error.
func (r *review) isWidespread(kind fleet.Kind, failures []*Attempt) bool {
	if r.countPlaces(failures) >= min(severalNodes, max(r.size, 2)) {
		return true
	}
	if kind != fleet.OfArm {
		return false
	}
	configFaults := filter(failures, func(a *Attempt) bool { return a.Action == job.Confirm })
	return countNodes(configFaults) >= 2 || mostNodesAlike(failures) >= 2 && r.countPlaces(failures) >= 2
}

// mostNodesAlike returns the most nodes that share one fingerprint among the failures.
func mostNodesAlike(failures []*Attempt) int {
	byFingerprint := map[string][]*Attempt{}
	for _, a := range failures {
		if a.Fingerprint != "" {
			byFingerprint[a.Fingerprint] = append(byFingerprint[a.Fingerprint], a)
		}
	}
	most := 0
	for _, alike := range byFingerprint {
		most = max(most, countNodes(alike))
	}
	return most
}
