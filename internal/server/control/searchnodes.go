package control

import (
	"context"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/scheduler"
	"gpusweep/internal/store"
	"gpusweep/internal/strategy"
	"gpusweep/internal/submission"
	"gpusweep/internal/yamlfile"
)

// checkImagesRun refuses a bisection on nodes that would run their own engine whatever the image.
// A pool with no nodes may yet get one that runs images.
func checkImagesRun(p *submission.Prepared, readFleet fleetReader) error {
	if p.Search.Bisect == nil || len(p.Jobs) == 0 {
		return nil
	}
	fleet, err := readFleet()
	if err != nil {
		return err
	}
	d := p.Jobs[0].Demand()
	nodes := slices.DeleteFunc(slices.Clone(fleet), func(n node.Node) bool {
		return !n.Serves(d.Runner) || !d.Allows(n.Name)
	})
	if len(nodes) == 0 || slices.ContainsFunc(nodes, func(n node.Node) bool { return n.RunsImages() }) {
		return nil
	}
	return yamlfile.Invalidf("--bisect compares images, and no node of %s that it may use runs one: "+
		"%s has the process sandbox, which runs the host's own engine; "+
		"start an agent with --sandbox docker, podman, enroot or pyxis",
		d.Runner, nodes[0].Name)
}

// pin narrows the placement of a job to the nodes that its search asks for.
func pin(ctx context.Context, d *store.Decision, a *strategy.Addition, placement *job.Placement) error {
	if a.NodesOf != 0 {
		nodes, err := d.NodesOf(ctx, a.NodesOf)
		*placement = job.Placement{Only: nodes}
		return err
	}
	for _, other := range a.ApartFrom {
		nodes, err := d.NodesOf(ctx, other)
		if err != nil {
			return err
		}
		placement.Except = slices.Concat(placement.Except, nodes)
	}
	return nil
}

// unpinStranded lets a job run anywhere if the nodes that its search chose are gone, silent or barred,
// and others could run it. The search sees from the result where it ran.
func (c *Controller) unpinStranded(ctx context.Context) error {
	pinned, err := c.store.PinnedJobs(ctx)
	if err != nil || len(pinned) == 0 {
		return err
	}
	fleet, err := c.store.Nodes(ctx)
	if err != nil {
		return err
	}
	for i := range pinned {
		j := &pinned[i]
		anywhere := j.Demand()
		anywhere.Placement = j.Allowed
		if hasHosts(j.Demand(), fleet) || !hasHosts(anywhere, fleet) {
			continue
		}
		if err := c.store.Unpin(ctx, j); err != nil {
			return err
		}
		c.pending.addAll()
	}
	return nil
}

// hasHosts reports whether enough nodes could run a job, now or once they are idle or lent by Slurm.
func hasHosts(d *job.Demand, fleet []node.Node) bool {
	var fit []node.Node
	for _, n := range fleet {
		isThere := n.AvailableFor(d) || n.Away()
		n.Facts.Pilot = nil // a pilot that is short of time is followed by another
		if isThere && n.Suits(d) && n.Bar(d.Traits, d.Purpose) == nil {
			fit = append(fit, n)
		}
	}
	return len(fit) >= d.Hosts() && scheduler.TooLarge(d, fit) == ""
}
