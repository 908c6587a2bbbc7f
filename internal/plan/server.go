package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
)

// CanShareServer reports whether further loads could follow the plan's on its server. A script starts
// a server of its own. AIPerf and a recipe's own client repeat their prompts, so a later run would hit the cache.
func (p *Plan) CanShareServer() bool {
	return p.Point.Endpoint == "" && slices.Contains([]WorkloadKind{Replay, Fixed, OwnTraffic, NoLoad}, p.Workload.Kind)
}

// ServerKey is a hash of all that the plan does before its load. Two plans with one key can share a launch.
// It leaves out the downloads, which differ with what the host has already.
func (p *Plan) ServerKey() string {
	server := Plan{Files: p.Files, Prepare: p.Prepare, Member: p.Member}
	server.Member.Head = nil // it describes the load
	server.Member.GPUs = nil
	server.Point.Image = p.Point.Image
	server.Point.Model = p.Point.Model
	// The traces are read once, while the server loads.
	server.Workload.Traces = p.Workload.Traces
	server.Workload.MaxContext = p.Workload.MaxContext
	encoded, _ := json.Marshal(server) // a plan holds nothing that cannot be encoded
	hash := sha256.Sum256(encoded)
	return hex.EncodeToString(hash[:8])
}

// SameServer reports whether two plans can share a launch.
func (p *Plan) SameServer(other *Plan) bool { return p.ServerKey() == other.ServerKey() }
