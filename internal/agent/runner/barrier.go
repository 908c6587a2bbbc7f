package runner

import (
	"context"
	"fmt"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// awaitRelease takes a gang's member through the two barriers. All that can fail on one host alone is done
// before them, since a member that fails before the release is replaced at no cost to the job.
func (m *member) awaitRelease(ctx context.Context) error {
	if err := checkPorts(m.Host().Address, m.Ports()); err != nil {
		return err
	}
	for _, p := range m.processes {
		if err := m.prepareProcess(ctx, p); err != nil {
			return fmt.Errorf("preparing the %s: %w", p.Name, err)
		}
	}
	if err := m.listen(ctx); err != nil {
		return fmt.Errorf("listening for the other members: %w", err)
	}
	m.update(func() { m.step = job.MemberPrepared })

	ctx, cancel := within(ctx, plan.ReleaseWait, "the gang had not been released")
	defer cancel()
	m.run.logf("waiting for the other members to prepare")
	if err := poll(ctx, func() bool { return m.run.dir.Has(rundir.CheckPeersFile) }); err != nil {
		return err
	}
	unreachable := m.checkPeers(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx) // the check was cut short, and shows nothing
	}
	m.update(func() {
		m.step = job.MemberChecked
		m.unreachable = unreachable
	})
	if err := poll(ctx, func() bool { return m.run.dir.Has(rundir.ReleaseFile) }); err != nil {
		return err
	}
	m.run.logf("the gang is released")
	m.update(func() { m.step = job.MemberLaunched })
	return nil
}

// checkPeers returns the members that this one cannot reach.
func (m *member) checkPeers(ctx context.Context) (unreachable []int) {
	errs := m.forPeers(func(index int) error {
		return m.keepTrying(ctx, reachTimeout, func(ctx context.Context) error {
			_, err := m.ask(ctx, index)
			return err
		})
	})
	for index, err := range errs {
		if err != nil {
			m.run.logf("cannot reach %s: %v", m.Hosts[index].Name, err)
			unreachable = append(unreachable, index)
		}
	}
	return unreachable
}
