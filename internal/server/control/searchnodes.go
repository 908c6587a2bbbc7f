package control

import (
	"slices"

	"gpusweep/internal/node"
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
	nodes := slices.DeleteFunc(slices.Clone(fleet), func(n node.Node) bool { return !n.Serves(d.Runner) || !d.Allows(n.Name) })
	if len(nodes) == 0 || slices.ContainsFunc(nodes, func(n node.Node) bool { return n.RunsImages() }) {
		return nil
	}
	return yamlfile.Invalidf("--bisect compares images, and no node of %s that it may use runs one: %s has the process "+
		"sandbox, which runs the host's own engine; start an agent with --sandbox docker, podman, enroot or pyxis",
		d.Runner, nodes[0].Name)
}
