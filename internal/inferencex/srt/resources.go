package srt

import (
	"gpusweep/internal/job"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/launch/layout"
)

// gpusPerWorker is a role's own size, or else an equal share of its hosts.
func (r *recipe) gpusPerWorker(s section, gpusPerNode int) int {
	switch {
	case s.GPUs != nil:
		return *s.GPUs
	case or(s.Nodes, 0) > 0 && s.Workers > 0:
		return int(*s.Nodes) * gpusPerNode / s.Workers
	case s.name == job.RoleDecode && s.Nodes != nil:
		return r.gpusPerWorker(r.sections()[0], gpusPerNode) // decode shares the prefill hosts
	}
	return gpusPerNode
}

// countHosts says how many hosts the workers get.
func (r *reading) countHosts(topology *layout.Topology) {
	prefill, decode := r.Roles.Prefill.Nodes, r.Roles.Decode.Nodes
	topology.Hosts = int(max(or(r.Roles.Agg.Nodes, 0), 1))
	if prefill != nil || decode != nil {
		topology.Hosts = int(or(prefill, 0) + or(decode, 0))
	}
	if topology.Hosts < 1 {
		r.problems.Addf(r.At("resources"), "the recipe asks for no hosts")
	}

	gpus := 0
	for _, role := range topology.Roles {
		gpus += role.Workers * role.GPUs
	}
	mayColocate := topology.Engine == engine.VLLM && r.Engine.Colocate && len(topology.Roles) > 1 && topology.GPUsPerHost > 0
	if mayColocate && (gpus <= topology.GPUsPerHost || r.Engine.ColocateWide) {
		topology.Colocate = true
		topology.Hosts = (gpus + topology.GPUsPerHost - 1) / topology.GPUsPerHost
	}
}
