package control

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/testrig"
)

// runGangs runs gangs until none forms. Those that fail show only timeouts.
func (f *fixture) runGangs(fails func(*team) bool) {
	f.t.Helper()
	for quiet, formed := 0, 0; quiet < 2; quiet++ { // a verdict may take a second pass to act on
		teams := map[job.GangID]*team{}
		for _, n := range f.assign() {
			id := f.node(n.Node).Running.Gang
			if teams[id] == nil {
				teams[id] = &team{f: f, id: id, members: make([]*player, 3)}
			}
			p := f.play(n)
			teams[id].members[p.grant.Plan.Member.Index] = p
		}
		for _, id := range slices.Sorted(maps.Keys(teams)) {
			g := teams[id].reach(job.MemberChecked)
			if fails(g) {
				g.members[0].exit(failedAs("collective-timeout"))
			} else {
				g.members[0].exit(passed(1))
			}
			g.obeyStop(1, 2)
			quiet = -1
			formed++
		}
		if formed > 100 {
			f.t.Fatal("there is no end to the gangs")
		}
	}
}

// submitRows queues some rows of one point, each an arm of its own.
func (f *fixture) submitRows(first, last int) {
	for conc := first; conc <= last; conc++ {
		f.submitGang(fmt.Sprint(conc))
	}
}

func TestAHostWithABadNICKeepsItsSingleNodeWork(t *testing.T) {
	f := newGangFixture(t, 7)
	f.submitRows(1, 12)
	f.runGangs(func(g *team) bool { return slices.Contains(g.hosts(), "n2") })

	for i := range 7 {
		n := f.node(fmt.Sprint("n", i+1))
		want := string(node.Healthy)
		if n.Name == "n2" {
			want = "quarantined for kv-transfer"
			testrig.WantText(t, n.Evidence, "among sound peers")
		}
		if n.Verdict() != want {
			t.Errorf("%s is %s, want %s: %s", n.Name, n.Verdict(), want, n.Evidence)
		}
	}
	for id := range job.ID(12) {
		f.wantJob(id+1, job.Succeeded)
	}
	f.submit("image", 7)
	if assigned := f.assign(); len(assigned) != 7 {
		t.Errorf("%d of the 7 hosts took a single-node job", len(assigned))
	}
}

func TestAFabricOutagePausesOnlyGangs(t *testing.T) {
	f := newGangFixture(t, 7)
	f.submitRows(1, 1)
	f.runGangs(func(*team) bool { return false })
	f.submitRows(2, 5)
	f.runGangs(func(*team) bool { return true })

	for id := range job.ID(4) {
		waiting, err := f.Job(t.Context(), id+2)
		testrig.Check(t, err)
		if waiting.State != job.Queued || !strings.Contains(waiting.Reason, "incident in its fabric") {
			t.Errorf("%s is %s: %s", waiting.ID, waiting.State, waiting.Reason)
		}
		f.wantTries(waiting.ID, 0)
	}
	f.submit("image", 7)
	if assigned := f.assign(); len(assigned) != 7 {
		t.Errorf("%d of the 7 hosts took a single-node job", len(assigned))
	}
}
