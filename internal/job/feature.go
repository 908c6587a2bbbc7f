package job

// A Feature is something that a plan may ask of an agent, and that the agents of
// earlier releases cannot do. They would drop the fields that they do not know
// and fail, which would count against their nodes. So each agent lists its
// features, and gets only jobs that need no others.
type Feature string

// The features, oldest first. A name is never changed or taken back.
const (
	// FeatureList is had by every agent that lists its features at all.
	FeatureList Feature = "features"
	// FeatureTelemetry is reading the metrics that a plan's Workload.Telemetry names.
	FeatureTelemetry Feature = "telemetry"
	// FeatureFixedLoad is following a plan's Workload.Fixed.
	FeatureFixedLoad Feature = "fixed-load"
	// FeatureTree is fetching the checkout that a plan's Tree names.
	FeatureTree Feature = "tree"
	// FeatureSharedServer is running further loads on a server, as a plan's SharedServer asks.
	FeatureSharedServer Feature = "shared-server"
	// FeatureUnsetPrefix is reading an entry such as SLURM_* in a process's Unset as a prefix.
	FeatureUnsetPrefix Feature = "unset-prefix"
)

// Features lists what the agent of this release can do.
var Features = []Feature{
	FeatureList,
	FeatureTelemetry,
	FeatureFixedLoad,
	FeatureSharedServer,
	FeatureGang,
	FeatureTree,
	FeatureUnsetPrefix,
}
