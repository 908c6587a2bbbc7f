package e2e

import (
	"context"
	"net/http"
	"path/filepath"
	"sync"
	"testing"

	"gpusweep/internal/bus"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/testrig"
)

func TestAGangShowsWhoWaitsAndWhoIsAtFault(t *testing.T) {
	c := newCluster(t)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	agents := startLightAgents(ctx, t, c, &running, 3, gangFactsOf)
	master := writeFile(t, filepath.Join(t.TempDir(), "master.yaml"), gangConfig("gang", "image", 3, "[4]"))
	c.run("submit", "--config-files", master, "--no-evals").wants(0)
	members := make([]*lightMember, len(agents))
	for _, a := range agents {
		m := a.claimMember(ctx, t)
		members[m.plan.Member.Index] = m
	}
	status := func(member int, step job.MemberStep, processes ...job.ProcessStatus) {
		members[member].report(ctx, journal.Event{Member: &job.MemberStatus{Step: step, Processes: processes}})
	}
	wantPage := func(texts ...string) {
		t.Helper()
		_, page := c.http(http.MethodGet, "/gangs/g1", "")
		testrig.WantText(t, page, texts...)
	}

	status(0, job.MemberPrepared)
	status(1, job.MemberPrepared)
	c.run("gangs").wants(0, "g1", "waiting for n2 (decode) to prepare")
	for i := range members {
		status(i, job.MemberChecked)
	}
	frontend := &job.ProcessRef{Member: 2, Process: "decode-1"}
	status(0, job.MemberLaunched,
		job.ProcessStatus{Name: "prefill-0", State: job.ProcessReady},
		job.ProcessStatus{Name: job.LoadProcess, State: job.ProcessWaiting, WaitingFor: frontend})
	status(1, job.MemberReady, job.ProcessStatus{Name: "decode-0", State: job.ProcessReady})
	status(2, job.MemberLaunched, job.ProcessStatus{Name: "decode-1", State: job.ProcessStarting})
	const line = "RuntimeError: <b>an illegal memory access</b>"
	_, err := bus.Chunks.Call(ctx, members[2].conn,
		bus.Chunk{Attempt: members[2].attempt, File: "decode-1.log", Data: []byte(line)})
	testrig.Check(t, err)
	c.run("gangs", "g1").wants(0, "released", "decode-1 on n2")
	wantPage("waiting for decode-1 on n2", "?file=decode-1.log")

	crash := journal.Failed(job.StageServer, "decode-1 died")
	crash.Failure.Finding = job.Finding{
		Class: "gpu-illegal-access", Blame: job.BlameAmbiguous, Action: job.Score,
		Log: "decode-1.log", Line: 1, Evidence: line, Excerpt: line,
	}
	status(2, job.MemberLaunched, job.ProcessStatus{Name: "decode-1", State: job.ProcessExited})
	members[2].report(ctx, journal.Event{End: crash, Empty: true})
	for _, m := range members[:2] {
		m.report(ctx, journal.Event{End: &journal.End{State: job.AttemptCancelled}, Empty: true})
	}
	c.run("gangs", "g1").wants(0, "n2 (decode) failed: gpu-illegal-access")
	c.run("gangs", "j1").wants(0, "g1", "ended")
	c.run("jobs", "j1").wants(0, "n2 (decode in g1, of 3 hosts)")
	c.run("logs", "j1", "--attempt", "1").wants(0, line)
	wantPage("At fault: n2", "<mark>RuntimeError: &lt;b&gt;")
	c.run("gangs", "g9").wants(1, "there is no gang g9")
	c.run("gangs", "9").wants(2, "looks like g12")
}
