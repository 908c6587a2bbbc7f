package control

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"gpusweep/internal/blame"
	"gpusweep/internal/failure"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/scheduler"
	"gpusweep/internal/submission"
)

// headlessLeases is for how many leases a running gang is left alone after its head has fallen silent.
// The head's runner outlives its agent, so the gang may still deliver a result.
const headlessLeases = 5

// hostOf describes a node as the plans of its gang will need it.
func hostOf(name string, facts *node.Facts) plan.Host {
	return plan.Host{
		Name:           name,
		Address:        facts.Fabric.Address,
		Interface:      facts.Fabric.Interface,
		RDMA:           facts.RDMA,
		NoDropDSCP:     facts.Fabric.NoDropDSCP,
		NoDropPriority: facts.Fabric.NoDropPriority,
	}
}

func (c *Controller) judgeGang(g *job.Gang) blame.Judgement {
	return blame.Judge(g, cmp.Or(c.Classes, failure.BuiltIn()))
}

// abandonGangs stops the gangs whose heads have been silent for too long.
func (c *Controller) abandonGangs(ctx context.Context) error {
	stopped, err := c.store.AbandonGangs(ctx, headlessLeases*c.Lease)
	if err == nil && stopped > 0 {
		slog.Warn("stopping gangs whose heads have fallen silent", "gangs", stopped)
		c.pending.addAll()
	}
	return err
}

// checkGangSizes refuses a request with a gang that is larger than its pool, or skips such
// gangs if the request allows that. It is checked only here, and not for jobs that are
// queued already, because the nodes of a pool that is starting register one by one.
func checkGangSizes(p *submission.Prepared, readFleet fleetReader) error {
	if !slices.ContainsFunc(p.Jobs, func(j job.Job) bool { return j.Needs.Gang != nil }) {
		return nil
	}
	fleet, err := readFleet()
	if err != nil {
		return err
	}
	// The jobs of one request may all use the same nodes, so a gang's shape decides.
	type shape struct {
		runner    string
		hosts     int
		oneDomain bool
	}
	reasons := map[shape]string{}
	return p.Exclude(func(j *job.Job) string {
		gang := j.Needs.Gang
		if gang == nil {
			return ""
		}
		key := shape{runner: j.Point.Runner, hosts: len(gang.Members), oneDomain: gang.OneDomain}
		if _, known := reasons[key]; !known {
			reasons[key] = scheduler.TooLarge(j.Demand(), fleet)
		}
		return reasons[key]
	})
}
