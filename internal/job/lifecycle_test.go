package job

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func failedOn(node string, action Action) Attempt {
	return Attempt{
		Node: node, State: AttemptFailed, Failure: &Failure{Finding: Finding{Class: "some-class", Action: action}},
	}
}

func with(a Attempt, change func(*Attempt)) Attempt {
	change(&a)
	return a
}

func TestSettle(t *testing.T) {
	a, b, c := failedOn("a", Score), failedOn("b", Score), failedOn("c", Score)
	for name, want := range map[string]struct {
		attempts []Attempt
		state    State
		reason   string
		wait     time.Duration
	}{
		"untried":                  {nil, Queued, "", 0},
		"assigned":                 {[]Attempt{a, {State: AttemptAssigned}}, Running, "", 0},
		"running its fourth":       {[]Attempt{a, b, c, {State: AttemptRunning}}, Running, "", 0},
		"lost and cancelled":       {[]Attempt{a, b, {State: AttemptLost}, {State: AttemptCancelled}}, Queued, "", 0},
		"out of tries":             {[]Attempt{a, b, c}, Failed, "failed on 3 nodes", 0},
		"out of tries on one node": {[]Attempt{a, a, a}, Failed, "undetermined", 0},
		"a try was refunded":       {[]Attempt{with(a, func(a *Attempt) { a.Refunded = true }), b, c}, Queued, "", 0},
		"a try was void":           {[]Attempt{with(a, func(a *Attempt) { a.Void = true }), b, c}, Queued, "", 0},
		"a config fault":           {[]Attempt{failedOn("a", Confirm)}, Queued, "", 0},
		"a confirmed config fault": {[]Attempt{failedOn("a", Confirm), failedOn("b", Confirm)}, Failed,
			"failed on 2 nodes", 0},
		"the registry is down":  {[]Attempt{a, failedOn("b", BackOff)}, Queued, "", 4 * time.Minute},
		"a cell of a diagnosis": {[]Attempt{with(a, func(a *Attempt) { a.Purpose = Diagnosis })}, Failed, "some-class", 0},
		"often interrupted":     {slices.Repeat([]Attempt{failedOn("a", NoAction)}, 9), Queued, "", 0},
		"always interrupted": {slices.Repeat([]Attempt{failedOn("a", NoAction)}, 10), Failed,
			"interrupted 10 times", 0},
	} {
		got := Settle(want.attempts)
		if got.To != want.state || got.Wait != want.wait || !strings.Contains(got.Reason, want.reason) {
			t.Errorf("%s: got %s (%q) after %s, want %s (%q) after %s", name, got.To, got.Reason, got.Wait, want.state,
				want.reason, want.wait)
		}
	}
}

func TestOnlyARetryUndoesACancelAndNothingUndoesAResult(t *testing.T) {
	automatic := []Transition[State]{Start, Reuse, Refuse, Succeed, Requeue, Continue, GiveUp, Block, Cancel}
	for _, transition := range automatic {
		for _, final := range []State{Succeeded, Cancelled} {
			if state := final; transition.Apply(&state) || state != final {
				t.Errorf("a job that has %s became %s", final, transition.To)
			}
		}
	}
	if Retry.Allows(Succeeded) || !Retry.Allows(Cancelled) {
		t.Errorf("a retry starts from %v", Retry.From)
	}
}

func TestAttemptEndsOnce(t *testing.T) {
	state := AttemptAssigned
	for i, step := range []struct {
		Transition[AttemptState]
		allowed bool
	}{
		{EndAttempt(AttemptSucceeded), false}, // it has no plan yet
		{ClaimAttempt, true},
		{WithdrawAttempt, false},
		{LoseAttempt, true},
		{EndAttempt(AttemptFailed), true},
		{ResumeAttempt, false},
		{EndAttempt(AttemptSucceeded), false},
	} {
		if allowed := step.Apply(&state); allowed != step.allowed {
			t.Fatalf("step %d to %s: allowed is %t", i, step.To, allowed)
		}
	}
}

func TestSweepStateFollowsFromItsJobs(t *testing.T) {
	for tally, want := range map[Tally]State{
		{Total: 2, Queued: 2}:                  Queued,
		{Total: 2, Queued: 1, Failed: 1}:       Running,
		{Total: 2, Failed: 1, Cancelled: 1}:    Failed,
		{Total: 2, Succeeded: 1, Cancelled: 1}: Cancelled,
		{Total: 2, Succeeded: 2}:               Succeeded,
	} {
		if got := tally.State(); got != want {
			t.Errorf("%+v is %s, want %s", tally, got, want)
		}
	}
}

func TestEverySetOfTraitsSurvivesStorage(t *testing.T) {
	sets := TraitSets()
	if len(sets) != 1<<len(AllTraits) {
		t.Errorf("there are %d sets of %d traits", len(sets), len(AllTraits))
	}
	for _, set := range sets {
		if read := ParseTraits(set.String()); !slices.Equal(read, set) {
			t.Errorf("%q was read as %q", set, read)
		}
	}
}
