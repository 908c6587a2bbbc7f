// Package node describes the hosts that run jobs.
package node

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/job"
)

// SimulatedLabel marks a node whose engines are stand-ins. It follows the
// node's results everywhere.
const SimulatedLabel = "simulated"

// A Node is a physical host, known by its hostname.
type Node struct {
	Name   string   `json:"name"`
	Pool   string   `json:"pool"`
	Labels []string `json:"labels"`
	Facts  Facts    `json:"facts"`
	Standing
	Online        bool      `json:"online"`
	LastHeartbeat time.Time `json:"last_heartbeat"`
	Job           job.ID    `json:"job,omitempty" doc:"The job that holds the node now"`
}

// State is the verdict on a node.
type State string

// Healthy nodes take any job.
const Healthy State = "healthy"

// A Standing is a node's state with its reason.
type Standing struct {
	State    State      `json:"state"`
	Scope    job.Traits `json:"scope" doc:"The traits that the state applies to; empty means all work"`
	Evidence string     `json:"evidence"`
}

// Serves reports whether a job with this runner label may run on the node.
func (n Node) Serves(runner string) bool {
	return n.Name == runner || slices.Contains(n.Labels, runner)
}

// Simulated reports whether the node's results come from stand-ins.
func (n Node) Simulated() bool { return slices.Contains(n.Labels, SimulatedLabel) }

// PoolOf returns the one label that a node is scheduled and judged under: its
// cluster label if it has one, or else its first real label.
func PoolOf(labels []string) string {
	pool := SimulatedLabel
	for _, label := range slices.Backward(labels) {
		if strings.HasPrefix(label, "cluster:") {
			return label
		}
		if label != SimulatedLabel {
			pool = label
		}
	}
	return pool
}

var hostname = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$`)

// CheckIdentity returns an error unless a node may register under this name
// and these labels.
func CheckIdentity(name string, labels []string) error {
	if !hostname.MatchString(name) {
		return fmt.Errorf("node name %q must be a hostname: up to 200 letters, digits, dots, dashes and underscores", name)
	}
	if len(labels) == 0 || slices.Contains(labels, "") {
		return errors.New("a node needs a non-empty label, such as cluster:b300-nv, for configs to name as their runner")
	}
	return nil
}
