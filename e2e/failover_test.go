package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/testrig"
)

// Three orchestrators on three NATS servers, with the usual lease. It returns how long work stopped for
// after each fault.
func failOver(t testing.TB) map[string]time.Duration {
	database, _ := startPostgres(t)
	routes := []string{freeAddress(t), freeAddress(t), freeAddress(t)}
	var servers []*natsServer
	var urls []string
	for i, route := range routes {
		n := newNATS(t, fmt.Sprintf("server_name: s%d\ncluster {name: c, listen: %q, routes: [\"nats://%s\"]}", i,
			route, strings.Join(routes, `", "nats://`)))
		n.start()
		servers = append(servers, n)
		urls = append(urls, "nats://"+n.address)
	}
	start := func() *cluster {
		return startCluster(t, "--database-url", database, "--nats-url", strings.Join(urls, ","), "--lease", "2m")
	}
	// The agents start with only the first, so it is the one that they keep to.
	first := start()
	first.natsURL = strings.Join(urls, ",")
	first.addHost("a", "b300")
	first.addHost("b", "b300")
	first.run(first.sweep(1, jobsOf(500)...)...).wants(0)

	// Work has gone on once a job that started after the fault has ended on each node.
	gaps := map[string]time.Duration{}
	survive := func(c *cluster, what string, fault func()) {
		fault()
		at := time.Now()
		for _, name := range []string{"a", "b"} {
			testrig.Eventually(t, name+" to work after "+what, func() bool {
				attempts := slices.DeleteFunc(get[api.NodeDetail](c, "/nodes/"+name).Attempts,
					func(a job.Attempt) bool { return a.State != job.AttemptSucceeded || a.CreatedAt.Before(at) })
				if len(attempts) > 0 {
					gaps[what] = max(gaps[what], attempts[len(attempts)-1].Stages[0].At.Sub(at))
				}
				return len(attempts) > 0
			})
		}
	}
	second := start()
	survive(second, "freeze-orchestrator", func() {
		testrig.Check(t, syscall.Kill(first.server.PID(), syscall.SIGSTOP))
	})
	third := start()
	survive(third, "kill-orchestrator", second.server.kill)
	survive(first, "thaw-orchestrator", func() { testrig.Check(t, syscall.Kill(first.server.PID(), syscall.SIGCONT)) })
	for i, n := range servers {
		survive(third, fmt.Sprint("kill-nats-", i), n.kill)
		n.start()
	}

	third.run("cancel", "s1").wants(0)
	for _, j := range decode[[]job.Job](third.run("jobs", "--state", "succeeded", "--json")) {
		if len(j.Attempts) != 1 {
			t.Errorf("%s took %d attempts", j.ID, len(j.Attempts))
		}
	}
	return gaps
}

func TestWorkGoesOnWithoutAnOrchestratorOrANATSServer(t *testing.T) {
	testrig.Long(t)
	t.Parallel()
	t.Log(failOver(t))
}

// The target is 10 s from a fault to the start of each node's next job, which includes the rest of the job in hand.
func BenchmarkFailover(b *testing.B) {
	for fault, gap := range failOver(b) {
		b.ReportMetric(gap.Seconds(), fault+"-s")
	}
}
