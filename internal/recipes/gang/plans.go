package gang

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// Needs returns what the launch requires of its hosts, apart from their inputs.
func (l *Launch) Needs() job.Needs {
	gang := &job.GangNeeds{
		Members:    make([]job.MemberNeeds, len(l.Hosts)),
		Head:       l.HeadIndex,
		Wide:       l.Point.Wide(),
		KVTransfer: l.Point.TransfersKV(),
		// GB200 and GB300 racks carry both a wide worker's traffic and KV transfers over NVLink.
		OneDomain: len(l.Hosts) > 1 && isRackScale(l.Point),
	}
	needs := job.Needs{
		DRAM: int64(l.Point.DRAMGB) * 1e9,
		RDMA: l.RDMA,
		Gang: gang,
	}
	for _, workers := range []bool{true, false} {
		for _, p := range l.Processes {
			if p.Role.IsWorker() != workers {
				continue
			}
			member := &gang.Members[p.Member]
			if !slices.Contains(member.Roles, p.Role) {
				member.Roles = append(member.Roles, p.Role)
			}
			if len(p.GPUs) > 0 {
				member.GPUs = max(member.GPUs, slices.Max(p.GPUs)+1)
			}
			needs.GPUs = max(needs.GPUs, member.GPUs)
		}
	}
	return needs
}

// Plans splits the launch into a plan for each member. The client is the plan of the load or the
// eval alone, which the head takes on. Every plan has the same Needs, but for its own GPUs and Inputs.
func (l *Launch) Plans(client *plan.Plan) []*plan.Plan {
	needs := l.Needs()
	needs.Gang.Launch = l.key()
	plans := make([]*plan.Plan, len(l.Hosts))
	for i := range plans {
		p := &plan.Plan{
			Provenance: client.Provenance,
			Point:      client.Point,
			Needs:      needs,
			Keep:       client.Keep,
			Downloads:  []plan.Download{},
			Files:      map[string]string{},
			Prepare:    []plan.Step{},
			Workload:   plan.Workload{Kind: plan.NoLoad},
			Member:     *l.member(i),
		}
		if l.runsEngineCode(i) {
			p.Downloads = append(p.Downloads, l.Downloads...)
			p.EngineDownloads = slices.Clone(l.EngineDownloads)
			p.Prepare = append(p.Prepare, l.Prepare...)
			p.Member.Mounts = l.Mounts
			p.Member.Copies = l.Copies
			p.Member.WeightsLink = l.WeightsLink
			maps.Copy(p.Files, l.Files)
		}
		if i == l.HeadIndex {
			p.Member.Head = &l.Head
			p.Workload = client.Workload
			p.Eval = client.Eval
			p.Downloads = append(p.Downloads, client.Downloads...)
			p.EngineDownloads = append(p.EngineDownloads, client.EngineDownloads...)
			p.Prepare = append(p.Prepare, client.Prepare...)
			maps.Copy(p.Files, client.Files)
		}
		p.Needs.GPUs = needs.Gang.Members[i].GPUs
		p.Needs.Inputs = p.Inputs()
		plans[i] = p
	}
	return plans
}

// key tells the launch apart from the others of a sweep, wherever it is placed. InferenceX starts
// fresh servers for every replay, so there the concurrency is part of it.
func (l *Launch) key() string {
	point := l.Point
	if point.Scenario == job.FixedSeqLen {
		point.Conc = 0
	}
	encoded, _ := json.Marshal(point) // a point always marshals
	return fmt.Sprintf("%.6x", sha256.Sum256(append(encoded, l.Recipe...)))
}

func (l *Launch) member(index int) *plan.Member {
	member := &plan.Member{Index: index, Hosts: l.Hosts, Privileged: l.Privileged}
	if l.Env != nil {
		member.Env = l.Env[index]
	}
	for _, p := range l.Processes {
		if p.Member == index {
			member.Processes = append(member.Processes, p.Process)
		}
	}
	return member
}

// runsEngineCode reports whether a member needs the weights and the installs. One that only runs
// etcd, NATS and Mooncake's master does not.
func (l *Launch) runsEngineCode(member int) bool {
	return slices.ContainsFunc(l.Processes, func(p Process) bool {
		return p.Member == member && p.Role != job.RoleInfra && p.Role != job.RoleMooncake
	})
}
