package srt

import (
	"gpusweep/internal/job"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/launch/layout"
)

// gpusPerWorker is a role's own size, or else an equal share of its hosts.
func (res *resources) gpusPerWorker(role job.Role, gpusPerNode int) int {
	own, nodes, workers := res.GPUsPerAgg, res.AggNodes, res.AggWorkers
	switch role {
	case job.RolePrefill:
		own, nodes, workers = res.GPUsPerPrefill, res.PrefillNodes, res.PrefillWorkers
	case job.RoleDecode:
		own, nodes, workers = res.GPUsPerDecode, res.DecodeNodes, res.DecodeWorkers
	}
	switch {
	case own != nil:
		return *own
	case or(nodes, 0) > 0 && workers > 0:
		return *nodes * gpusPerNode / workers
	case role == job.RoleDecode && nodes != nil:
		return res.gpusPerWorker(job.RolePrefill, gpusPerNode) // decode shares the prefill hosts
	}
	return gpusPerNode
}

// countHosts says how many hosts the workers get.
func (r *reading) countHosts(topology *layout.Topology) {
	res := &r.Resources
	topology.Hosts = max(or(res.AggNodes, 0), 1)
	if res.PrefillNodes != nil || res.DecodeNodes != nil {
		topology.Hosts = or(res.PrefillNodes, 0) + or(res.DecodeNodes, 0)
	}
	if topology.Hosts < 1 {
		r.problems.Addf(r.At("resources"), "the recipe asks for no hosts")
	}

	gpus := 0
	for _, role := range topology.Roles {
		gpus += role.Workers * role.GPUs
	}
	mayColocate := topology.Engine == engine.VLLM && r.Backend.Colocate && len(topology.Roles) > 1 && topology.GPUsPerHost > 0
	if mayColocate && (gpus <= topology.GPUsPerHost || r.Backend.ColocateWide) {
		topology.Colocate = true
		topology.Hosts = (gpus + topology.GPUsPerHost - 1) / topology.GPUsPerHost
	}
}
