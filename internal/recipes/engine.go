package recipes

import (
	"fmt"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// An engine is all that differs between the servers that a recipe can name.
// To add one, write a file like atom.go, and list it in engines.
type engine struct {
	// launch returns the start of the server's command, and the flags that follow from the point.
	// It runs once the recipe's own settings are final, and may add sidecars and files.
	launch func(g *rendering) (command []string, flags object)
	// reserved lists the flags that a recipe may not write, and what sets each.
	// A result is labelled from its point, so these must follow from the point.
	reserved map[string]string
	// routed reports whether the workload reaches the engine through a router. It may be nil.
	routed func(p job.Point) bool

	// speculate turns speculative decoding on, and speculationKeys lists the optional settings that it reads.
	speculate       func(g *rendering, d drafting)
	speculationKeys []string
	// connectors are the ways to offload KV, by the name that a recipe gives as its connector.
	connectors map[string]connector

	// healthPath answers 200 once the server is ready.
	healthPath string
	// telemetry names the metrics and the version URL. Without it, the agent tries those that it knows.
	telemetry *plan.Telemetry
	// aiperfEnv holds defaults for the server's environment when AIPerf is its client.
	aiperfEnv map[string]string

	// lint checks the finished plan. It may be nil.
	lint func(g *rendering)
}

// engines lists the values of a recipe's engine key.
var engines = map[string]*engine{
	"vllm":   vllmEngine,
	"sglang": sglangEngine,
	"trtllm": trtllmEngine,
	"atom":   atomEngine,
	"script": scriptEngine,
	"none":   noEngine,
}

// scriptEngine stands for InferenceX's own script, which starts a server and a client by itself.
var scriptEngine = &engine{}

// commandEngine runs a recipe's own command. Such a recipe writes the flags for speculation and
// offload itself, from the names in its scope.
var commandEngine = &engine{
	launch:     func(g *rendering) ([]string, object) { return g.texts(g.recipe.file.Command), nil },
	speculate:  checkAcceptanceIsRead,
	connectors: map[string]connector{"": {connect: func(*rendering, *offload) {}}},
	healthPath: "/health",
}

func checkAcceptanceIsRead(g *rendering, d drafting) {
	if d.acceptance > 0 && !g.recipe.reads[acceptanceLengthName] {
		g.failf(d.Pos, "golden-acceptance: a replay needs synthetic acceptance; pass $(%s) to the server",
			acceptanceLengthName)
	}
}

// What sets the reserved flags.
const (
	setByNode        = "the node"
	setByModel       = "the config's model"
	setByTP          = "the config's tp"
	setByPP          = "the config's pp"
	setByEP          = "the config's ep"
	setByDCP         = "the config's dcp-size"
	setByPCP         = "the config's pcp-size"
	setByDPAttention = "the config's dp-attn"
	setBySpeculation = "the speculation section"
	setByOffload     = "the offload section"
)

// checkFlag refuses a reserved flag in any spelling: "--a_b.c_d" is a key of "--a-b".
func (e *engine) checkFlag(flag string) error {
	name, _, _ := strings.Cut(flag, ".")
	if setter, reserved := e.reserved[strings.ReplaceAll(name, "_", "-")]; reserved {
		return fmt.Errorf("%s cannot be set here: it comes from %s", flag, setter)
	}
	return nil
}

const (
	servedNameFlag = "--served-model-name"
	loopbackHost   = "127.0.0.1"
)

func loopback(port string) string { return "http://" + loopbackHost + ":" + port }

// address returns the flags that say as what, and where, an engine answers.
func (g *rendering) address(portFlag string) object {
	flags := make(object, 0, 8) // leaves room for the parallelism flags
	if !g.servesAsPath {
		flags.set(servedNameFlag, toDatum(g.servedName()))
	}
	flags.set("--host", toDatum(loopbackHost))
	flags.set(portFlag, toDatum(g.enginePort()))
	return flags
}

// servedName is the model that the workload asks for.
func (g *rendering) servedName() string {
	if g.servesAsPath {
		return plan.ModelPath
	}
	return plan.Literal(g.point.Model)
}

func (g *rendering) routed() bool {
	return g.engine.routed != nil && g.engine.routed(g.point)
}

// enginePort is where the engine itself listens. A router takes the workload's port.
func (g *rendering) enginePort() string {
	if g.routed() {
		return plan.NamedPort("engine")
	}
	return plan.Port
}

// refuseTopology fails a point whose parallelism the engine's entry cannot launch.
func (g *rendering) refuseTopology(supported string) {
	g.failf(g.recipe.file.At("engine"), "label-mismatch: engine %s launches only %s; run this point with --recipe script",
		g.recipe.file.Engine, supported)
}
