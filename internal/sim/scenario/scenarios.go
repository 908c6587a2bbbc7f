// Package scenario runs the production scheduler and health code against a
// fleet with known faults, in virtual time. Every figure from it is simulated.
package scenario

import (
	"fmt"
	"time"

	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// A Scenario is a fleet, a queue and what is wrong with them.
type Scenario struct {
	Name, About string

	nodes    int
	chance   float64       // that any attempt fails for no reason
	armEvery time.Duration // between the arrival of arms; 0 queues all at the start

	badNodes int
	// A bad node fails this share of the jobs with the trait, from faultStart
	// until it is repaired.
	badShare  float64
	badTrait  job.Trait
	repaired  time.Duration
	blackHole bool    // it fails in 20 seconds
	slowBy    float64 // or it fails nothing, and loses this share of its speed

	// armFault returns the chance that an arm fails on any node.
	armFault func(arm int, traits job.Traits) float64
	outage   bool // in hours 24 to 26, every start fails
}

const (
	faultStart    = 6 * time.Hour
	armsPerNode   = 9
	pointsPerArm  = 8
	referenceTime = 10 * time.Minute
)

func everyTenthArm(chance float64) func(int, job.Traits) float64 {
	return func(arm int, _ job.Traits) float64 { return chance * when(arm%10 == 9) }
}

func when(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func inBadImage(arm int) bool { return arm >= 20 && arm < 30 }

// All lists the scenarios. Unless one says otherwise, it has nine nodes and 4% chance failures.
var All = []Scenario{
	{Name: "always-bad", About: "One node fails everything", badNodes: 1, badShare: 1},
	{Name: "always-bad-64", About: "Same, 64 nodes", nodes: 64, badNodes: 1, badShare: 1},
	{Name: "always-bad-2", About: "Same, 2 nodes", nodes: 2, badNodes: 1, badShare: 1},
	{Name: "three-bad", About: "Three nodes fail everything", badNodes: 3, badShare: 1},
	{Name: "offload-only", About: "One node fails only offload jobs", badNodes: 1, badShare: 1, badTrait: job.KVOffload},
	{Name: "offload-trickle", About: "Same, one arm every 4 hours", badNodes: 1, badShare: 1, badTrait: job.KVOffload, armEvery: 4 * time.Hour},
	{Name: "offload-bad-config", About: "Same, with bad arms", badNodes: 1, badShare: 1, badTrait: job.KVOffload, armFault: everyTenthArm(1)},
	{Name: "intermittent", About: "One node fails 40% of jobs", badNodes: 1, badShare: 0.4},
	{Name: "black-hole", About: "One node fails in 20 seconds", badNodes: 1, badShare: 1, blackHole: true},
	{Name: "repaired", About: "One node fails until hour 30", badNodes: 1, badShare: 1, repaired: 30 * time.Hour},
	{Name: "slow-node", About: "One node is 20% slow; its results count as lost", badNodes: 1, slowBy: 0.2},
	{Name: "healthy", About: "Nothing is wrong"},
	{Name: "healthy-64", About: "Same, 64 nodes", nodes: 64},
	{Name: "noisy", About: "Chance failures at 15%", chance: 0.15},
	{Name: "flaky-offload", About: "Offload fails 30% everywhere", armFault: func(_ int, t job.Traits) float64 { return 0.3 * when(t.Has(job.KVOffload)) }},
	{Name: "flaky-config", About: "Every tenth arm fails 50%", armFault: everyTenthArm(0.5)},
	{Name: "bad-config", About: "Every tenth arm always fails", armFault: everyTenthArm(1)},
	{Name: "bad-config-2", About: "Same, 2 nodes", nodes: 2, armFault: everyTenthArm(1)},
	{Name: "bad-image", About: "One image, of ten arms, always fails", armFault: func(arm int, _ job.Traits) float64 { return when(inBadImage(arm)) }},
	{Name: "outage", About: "In hours 24 to 26 every start fails", outage: true},
}

// Named returns a scenario.
func Named(name string) (Scenario, error) {
	var names []string
	for _, s := range All {
		if s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return Scenario{}, fmt.Errorf("there is no scenario %q%s (the scenarios are %v)", name, yamlfile.Suggest(name, names), names)
}
