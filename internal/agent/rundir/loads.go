package rundir

import "fmt"

// The agent writes these two markers for a gang's member, each when the gang reaches that phase.
const (
	// CheckPeersFile says that every member is prepared, and so can be expected to answer.
	CheckPeersFile = "check-peers"
	// ReleaseFile says that every member has reached the others, and may start its processes.
	ReleaseFile = "release"
)

// GangSecretFile holds, as a JSON string, the secret by which a gang's members know each other.
// The agent writes it before the plan.
const GangSecretFile = "gang-secret.json"

// The loads of a shared server are numbered from 1. The plan of the first is PlanFile.

// LoadPlanFile names the file in which the agent gives the runner the plan of a
// further load. It holds null if there is no such load.
func LoadPlanFile(number int) string { return fmt.Sprintf("load-%d.json", number) }

// LoadEndFile names the file in which the runner reports how a load ended, if the server can take another.
func LoadEndFile(number int) string { return fmt.Sprintf("load-%d.end.json", number) }

// SkipLoadFile names the marker by which the agent asks the runner to give up one load, and keep the server.
func SkipLoadFile(number int) string { return fmt.Sprintf("load-%d.skip", number) }
