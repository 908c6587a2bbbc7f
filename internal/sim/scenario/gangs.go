package scenario

import (
	"slices"
	"time"

	"gpusweep/internal/blame"
	"gpusweep/internal/failure"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
)

const (
	gangNodes = 18
	gangArms  = 54
	// chanceMemberFailure is the chance that any one member fails its gang for no reason, and leaves only timeouts.
	chanceMemberFailure = 0.01
)

// gangFacts are those of a host that can join a gang.
var gangFacts = node.Facts{Fabric: node.Fabric{Gangs: true, Address: "simulated"}}

// drawGang makes three arms in five multi-node, on 2 to 8 hosts. Four in five of
// those are disaggregated, and the others and a quarter of those have wide workers.
func (w *world) drawGang(d *job.Demand) {
	if !w.happens(0.6) {
		return
	}
	needs := &job.GangNeeds{KVTransfer: w.happens(0.8)}
	needs.Wide = !needs.KVTransfer || w.happens(0.25)
	size := 2 + w.rng.IntN(7)
	for i := range size {
		role := job.RoleAgg
		switch {
		case needs.KVTransfer && i < size/2:
			role = job.RolePrefill
		case needs.KVTransfer:
			role = job.RoleDecode
		}
		needs.Members = append(needs.Members, job.MemberNeeds{Roles: []job.Role{role}})
	}
	d.Needs.Gang = needs
	if needs.KVTransfer {
		d.Traits = append(d.Traits, job.KVTransfer)
	}
	if needs.Wide {
		d.Traits = append(d.Traits, job.Wide)
	}
}

// settleGang decides what each member of a gang will report, has the production
// code judge those reports, and returns how long the gang will take.
func (w *world) settleGang(hosts []*host, runs []*run) time.Duration {
	first := runs[0]
	gang := &job.Gang{ID: job.GangID(w.started), Phase: job.GangEnded, ReleasedAt: &epoch}
	for i, h := range hosts {
		roles := first.job.Needs.Gang.Members[i].Roles
		worker := job.ProcessStatus{Name: string(roles[0]), State: job.ProcessReady}
		gang.Members = append(gang.Members, job.GangMember{
			Attempt: job.Attempt{Node: h.Name, State: job.AttemptCancelled},
			Roles:   roles,
			Status:  job.MemberStatus{Step: job.MemberReady, Processes: []job.ProcessStatus{worker}},
		})
	}
	took := w.drawReports(gang, hosts, first)

	judgement := blame.Judge(gang, failure.BuiltIn())
	for i, outcome := range judgement.Members {
		r := runs[i]
		r.Gang = gang.ID
		r.Secondary = i != judgement.Lead
		r.Passed = outcome.State == job.AttemptSucceeded
		r.acquitted = outcome.State == job.AttemptCancelled
		if outcome.State == job.AttemptFailed {
			r.Class = outcome.Failure.Class
			r.Action = outcome.Failure.Action
			r.Share = outcome.Share
			r.Unnamed = outcome.Share < 1
		}
	}
	return took
}

// drawReports fills in the members' ends. No log ever says whose fault a failure is.
func (w *world) drawReports(gang *job.Gang, hosts []*host, r *run) time.Duration {
	bad := slices.IndexFunc(hosts, func(h *host) bool {
		fault := w.activeFault(h, r.Traits)
		return fault != nil && w.happens(fault.failShare)
	})
	untilTimeout := w.between(10*time.Minute, 30*time.Minute)
	switch {
	case w.fabricOutage && w.now >= outageStart && w.now < fabricOutageEnd:
		w.timeOut(gang, 0)
	case w.workFaultOf(r.job) == 1:
		w.timeOut(gang, 0)
		if r.Purpose == job.Work {
			w.figures.BadWorkAttempts++
		}
	case bad >= 0:
		w.countLoss(hosts[bad], r)
		if hosts[bad].fault.trait != "" {
			w.timeOut(gang, bad)
			break
		}
		// The member hangs as it starts, and the others wait for it in vain.
		gang.Members[bad].Status.Step = job.MemberLaunched
		gang.Members[bad].Status.Processes[0].State = job.ProcessStarting
		report(&gang.Members[gang.Head], "unknown")
	case w.happens(chanceMemberFailure * float64(len(hosts))):
		w.timeOut(gang, w.rng.IntN(len(hosts)))
	default:
		gang.Members[gang.Head].State = job.AttemptSucceeded
		return w.between(54*time.Minute, 66*time.Minute)
	}
	return untilTimeout
}

// timeOut fails a link between one member and another, which both report alike.
func (w *world) timeOut(gang *job.Gang, member int) {
	size := len(gang.Members)
	peer := (member + 1 + w.rng.IntN(size-1)) % size
	report(&gang.Members[member], "collective-timeout")
	report(&gang.Members[peer], "collective-timeout")
}

func report(m *job.GangMember, class string) {
	m.State = job.AttemptFailed
	m.Failure = &job.Failure{Finding: job.Finding{Class: class, Blame: job.BlameAmbiguous, Action: job.Score}}
}
