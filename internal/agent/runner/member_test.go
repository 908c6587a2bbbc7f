package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/agent/peer"
	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/agent/staging"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
	"gpusweep/internal/testrig"
)

// A testMember is a follower that runs in the test's own process, at a loopback address.
type testMember struct {
	*run
	end chan *journal.End
}

// startTestGang starts a member for each list of processes, and returns once all are prepared.
func startTestGang(t *testing.T, processes ...[]plan.Process) []testMember {
	var hosts []plan.Host
	for i, address := range testrig.LoopbackAddresses(t, len(processes)) {
		hosts = append(hosts, plan.Host{Name: fmt.Sprint("n", i), Address: address})
	}

	var members []testMember
	for i := range processes {
		r := newTestRun(t, plan.Plan{Member: plan.Member{
			Index: i, Hosts: hosts, Processes: processes[i],
			Env:    map[string]string{"SHARED": "member", "DROPPED": "member"},
			Mounts: []plan.Mount{{Source: plan.ScratchDir + "/configs", Target: "/no-such-configs"}},
			Copies: []plan.Copy{{Path: "configs/data", Content: []byte("${UNTOUCHED}")}},
		}})
		testrig.Check(t, rundir.WriteJSON(r.dir.Path(rundir.GangSecretFile), "hush"))
		m := testMember{r, make(chan *journal.End, 1)}
		done := make(chan struct{})
		go func() {
			defer close(done)
			end := r.member.conclude(t.Context(), r.execute(t.Context()))
			r.member.tearDown()
			r.flushLogs()
			m.end <- end
		}()
		t.Cleanup(func() { <-done })
		members = append(members, m)
	}
	for _, m := range members {
		m.awaitStep(t, job.MemberPrepared)
	}
	return members
}

func (m testMember) status() (status job.MemberStatus) {
	data, _ := os.ReadFile(m.dir.Path(journal.Runner))
	events, _ := journal.Parse(data)
	for _, event := range events {
		if event.Member != nil {
			status = *event.Member
		}
	}
	return status
}

func (m testMember) awaitStep(t *testing.T, step job.MemberStep) {
	t.Helper()
	testrig.Eventually(t, "a member to be "+string(step), func() bool { return m.status().Step == step })
}

func (m testMember) logOf(name string) string {
	text, _ := os.ReadFile(m.dir.Path(rundir.OutputDir, logName(name)))
	return string(text)
}

func release(t *testing.T, members []testMember) {
	for _, marker := range []string{rundir.CheckPeersFile, rundir.ReleaseFile} {
		for _, m := range members {
			writeTestFile(t, m.dir.Path(marker), "")
		}
	}
}

func TestAnyExitEndsTheGangInOrder(t *testing.T) {
	dir := t.TempDir()
	// Each says when it is stopped. The worker takes its time, which the store on another host must wait for.
	lasting := func(name string, role job.Role, delay string) plan.Process {
		script := fmt.Sprintf("trap 'sleep %s; echo %s >>%s/order; exit' TERM; echo up; while :; do sleep 0.05; done",
			delay, name, dir)
		return plan.Process{Name: name, Role: role, Argv: shell(script)}
	}
	quitter := plan.Process{
		Name: "quitter", Role: job.RoleDecode, Argv: shell("until [ -e " + dir + "/quit ]; do sleep 0.05; done"),
	}
	blocked := plan.Process{Name: "blocked", Role: job.RoleRouter, Argv: shell("echo started"), After: []plan.Check{
		{Kind: "never passes", Member: 0, Process: "store", Timeout: 600},
	}}
	members := startTestGang(t,
		[]plan.Process{lasting("store", job.RoleInfra, "0"), lasting("frontend", job.RoleFrontend, "0")},
		[]plan.Process{lasting("worker", job.RolePrefill, "0.3"), blocked},
		[]plan.Process{quitter},
	)
	if log := members[0].logOf("store"); log != "" {
		t.Errorf("a process started before the release: %s", log)
	}
	release(t, members)
	testrig.Eventually(t, "the processes to start", func() bool {
		return members[0].logOf("store")+members[0].logOf("frontend")+members[1].logOf("worker") == "up\nup\nup\n"
	})
	writeTestFile(t, dir+"/quit", "")

	for i, want := range []job.AttemptState{job.AttemptCancelled, job.AttemptCancelled, job.AttemptFailed} {
		if end := <-members[i].end; end.State != want {
			t.Errorf("member %d ended as %+v, want %s", i, end, want)
		}
	}
	if order, _ := os.ReadFile(dir + "/order"); string(order) != "frontend\nworker\nstore\n" {
		t.Errorf("the processes stopped in the order %q", order)
	}
	testrig.WantText(t, members[1].logOf("worker"), "gpusweep: stopping the worker")
	if status := members[1].status(); status.Processes[0].State != job.ProcessReady ||
		status.Processes[1].State != job.ProcessWaiting {
		t.Errorf("the stopped member's status is %+v", status)
	}
	if status := members[2].status(); status.Processes[0].State != job.ProcessExited {
		t.Errorf("the failed member's status is %+v", status)
	}
}

func TestAMembersProcessGetsItsVariablesAndPaths(t *testing.T) {
	t.Setenv("LIST", "/image")
	members := startTestGang(t, []plan.Process{{
		Name:    "worker",
		Argv:    shell(`echo "$SHARED,$DROPPED,$LIST,$STORE"; cat /no-such-configs/data`),
		Env:     map[string]string{"STORE": "http://n0:2379"},
		Unset:   []string{"DROPPED"},
		Prepend: map[string]string{"LIST": "/own"},
	}}, nil)
	m := members[0]
	_, err := peer.Ask.Send(t.Context(), m.member.Host().Address, "another gang's", peer.Caller{})
	testrig.WantError(t, err, "401")
	release(t, members)
	<-m.end
	testrig.WantText(t, m.logOf("worker"), "member,,/own:/image,http://"+m.member.Host().Address+":2379\n${UNTOUCHED}")
}

func TestAMemberWithoutEtcdUsesThePinnedRelease(t *testing.T) {
	pinned, err := staging.EtcdRelease()
	if err != nil {
		t.Skip(err)
	}
	t.Setenv("PATH", t.TempDir())
	etcd := plan.Process{Name: "etcd", Argv: []string{plan.Etcd, "--data-dir", "data"}}
	r := newTestRun(t, plan.Plan{Member: plan.Member{Hosts: []plan.Host{{}}, Processes: []plan.Process{etcd}}})
	r.site.NoDownloads = true
	m := r.member
	testrig.WantError(t, m.download(t.Context()), "--etcd", "downloads are off")

	program := filepath.Join(r.site.ModelsDir, ".programs", pinned.Program)
	testrig.Check(t, os.MkdirAll(filepath.Dir(program), 0o755))
	writeTestFile(t, program, "")
	testrig.Check(t, m.download(t.Context()))
	if argv := m.argv(&etcd, "agent"); !slices.Equal(argv, []string{program, "--data-dir", "data"}) {
		t.Errorf("etcd is started as %q", argv)
	}
}

func TestFrontendListings(t *testing.T) {
	dynamo := func(components ...string) string {
		instances := []string{`{"endpoint": "clear_kv_blocks", "component": "prefill"}`}
		for _, component := range components {
			instances = append(instances, fmt.Sprintf(`{"endpoint": "generate", "component": %q}`, component))
		}
		return `{"instances": [` + strings.Join(instances, ",") + `]}`
	}
	for _, tc := range []struct {
		kind   plan.CheckKind
		body   string
		passes bool
	}{
		{plan.CheckDynamo, dynamo("prefill", "backend", "tensorrt_llm"), true},
		{plan.CheckDynamo, dynamo("decode", "decode"), false},
		{plan.CheckDynamo, dynamo("prefill", "decode", "router"), false},
		{plan.CheckDynamo, "starting", false},
		{plan.CheckSGLangRouter, `{"stats": {"prefill_count": 1, "decode_count": 1, "regular_count": 1}}`, true},
		{plan.CheckSGLangRouter, `{"stats": {"prefill_count": 3}}`, false},
		{plan.CheckModels, `{"data": [{"id": "m"}]}`, true},
		{plan.CheckModels, `{"data": []}`, false},
	} {
		err := judgeListing(plan.Check{Kind: tc.kind, Prefill: 1, Decode: 2}, []byte(tc.body))
		if (err == nil) != tc.passes {
			t.Errorf("%s of %s: %v", tc.kind, tc.body, err)
		}
	}
}
