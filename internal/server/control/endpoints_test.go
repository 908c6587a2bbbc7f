package control

import (
	"testing"
	"time"

	"gpusweep/internal/api"
	"gpusweep/internal/bus"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
	"gpusweep/internal/testrig"
)

// submitEndpoint queues some loads on one endpoint, for the nodes that have a label.
func (f *fixture) submitEndpoint(runner string, n int) {
	f.t.Helper()
	f.submit("image", n)
	f.sql(`UPDATE jobs SET needs = '{"gpus": 0, "endpoint": "llm.example:80"}',
		point = jsonb_set(point::jsonb, '{runner}', '"` + runner + `"') WHERE sweep_id = (SELECT max(id) FROM sweeps)`)
}

// addOtherPool adds the node z, in the pool "other".
func (f *fixture) addOtherPool() {
	f.t.Helper()
	_, err := f.heartbeat(f.t.Context(), "z", bus.Heartbeat{Instance: "instance", Labels: []string{"other"}})
	testrig.Check(f.t, err)
}

func (f *fixture) wantWaiting(id job.ID, reason ...string) {
	f.t.Helper()
	j, err := f.Job(f.t.Context(), id)
	testrig.Check(f.t, err)
	testrig.WantText(f.t, j.Reason, reason...)
}

func TestLoadsOnOneEndpointTakeTurnsAcrossSweepsAndPools(t *testing.T) {
	f := newFixture(t, "a", "b")
	f.addOtherPool()
	f.submitEndpoint(pool, 1)
	f.submitEndpoint(pool, 1)
	f.submitEndpoint("other", 1)
	first := f.start()
	if gpus := f.job(1).Attempts[0].GPUs; len(gpus) > 0 {
		t.Errorf("the attempt holds the GPUs %v", gpus)
	}
	assignInOther := func() []store.Notice {
		assigned, err := f.dispatchPool(t.Context(), "other")
		testrig.Check(t, err)
		return assigned
	}
	if more := append(f.assign(), assignInOther()...); len(more) > 0 {
		t.Fatalf("%v were assigned as well", more)
	}
	f.wantWaiting(3, "waiting for its turn on the endpoint llm.example:80, which j1 is loading from a")

	// This pass has read the queue before the other pool's took the endpoint.
	testrig.Check(t, f.store.LockPool(t.Context(), store.NewView("other"), func(pass *store.Pass) error {
		assigned, err := pass.Assign(t.Context(), []store.Assignment{
			{Job: 3, Endpoint: "llm.example:80", Purpose: job.Work, Seats: []store.Seat{{Node: "z"}}},
		})
		if len(assigned) > 0 {
			t.Errorf("a late pass opened %v", assigned)
		}
		return err
	}))

	f.finish(first, passed(1))
	if next := append(assignInOther(), f.assign()...); len(next) != 1 || next[0].Node != "z" {
		t.Errorf("then %v were assigned, want one attempt on z", next)
	}
}

func TestSilentNodeKeepsItsEndpointUntilItsLoadIsDue(t *testing.T) {
	f := newFixture(t, "a", "b")
	f.submitEndpoint(pool, 1)
	testrig.Check(t, f.store.Leave(t.Context(), f.start().Node, pool))
	if assigned := f.assign(); len(assigned) > 0 {
		t.Fatalf("%v was assigned while the lost attempt may be running", assigned)
	}
	f.wantWaiting(1, "j1 may be loading until", "from a, which is offline")
	f.sql(`UPDATE attempts SET due = now()`)
	if next := f.start(); next.Node != "b" {
		t.Errorf("the job went to %s", next.Node)
	}
}

func TestOnlyAnEndpointIsLoadedBesideBusyGPUs(t *testing.T) {
	const busy = "gpu-memory: GPU 0 has 900 of 1000 MiB in use"
	f := newFixture(t)
	f.beatWith("a", node.Facts{GPUs: 8, Unready: busy}, "")
	f.submit("needs-gpus", 2*usualDepth)
	f.submitEndpoint(pool, 1)
	f.sql(`UPDATE jobs SET priority = -1 WHERE sweep_id = 2`)
	claim := func(unready string) bus.Grant {
		f.beatWith("a", node.Facts{GPUs: 8, Unready: busy}, "")
		assigned := f.assign()
		if len(assigned) != 1 {
			t.Fatalf("assigned %v", assigned)
		}
		grant, err := f.claim(t.Context(), "a", bus.Claim{Attempt: assigned[0].Attempt, Token: "t", Unready: unready})
		testrig.Check(t, err)
		return grant
	}
	testrig.WantText(t, claim("disk: it is full").Refusal, "disk: it is full")
	if grant := claim(busy); grant.Plan == nil {
		t.Fatal(grant.Refusal)
	}
	f.wantSweep(2, job.Tally{Total: 1, Running: 1})
	testrig.WantText(t, f.node("a").Activity(), "j201")
}

func TestEndpointSaysNothingOfANode(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	f.submitEndpoint(pool, 8)
	f.drain(func(a *job.Attempt) *journal.End {
		if a.Node == "a" || a.Job == 8 {
			return failed(job.Quarantine)
		}
		return passed(1)
	})
	f.wantSweep(1, job.Tally{Total: 8, Succeeded: 7, Failed: 1})
	f.wantJob(8, job.Failed, "failed 3 times: ")
	for _, name := range []string{"a", "b", "c"} {
		if n := f.node(name); n.State != node.Healthy || n.Passed+n.Crashed > 0 {
			t.Errorf("%s is %s, with the record %v", name, n.State, n.Record)
		}
	}
	scores, err := f.store.NodeScores(t.Context(), time.Hour)
	testrig.Check(t, err)
	if len(scores) > 0 {
		t.Errorf("the scores are %v", scores)
	}
	_, err = f.Diagnose(t.Context(), 8, api.Experiment{})
	testrig.WantError(t, err, "j8 loads the endpoint llm.example:80")
	_, err = f.SetReference(t.Context(), pool, 1)
	testrig.WantError(t, err, "j1 loads an endpoint")
}
