package recipes

import (
	"fmt"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/launch"
	"gpusweep/internal/launch/engine"
	"gpusweep/internal/plan"
)

// An engineEntry is all that differs between the servers that a recipe can name.
// To add one, write a file like atom.go, and list it in engines.
type engineEntry struct {
	// program is how the engine reads its command line. It is nil for a recipe that names no engine.
	program *engine.Engine
	// launch returns the server's command up to the recipe's own flags, with those that follow from the point.
	// It runs once the recipe's own settings are final, and may add sidecars and files.
	launch func(g *rendering) []string
	// routed reports whether the workload reaches the engine through a router. It may be nil.
	routed func(p job.Point) bool

	// speculate turns speculative decoding on, and speculationKeys lists the optional settings that it reads.
	speculate       func(g *rendering, d drafting)
	speculationKeys []string
	// connectors are the ways to offload KV, by the name that a recipe gives as its connector.
	connectors map[string]connector

	// healthPath answers 200 once the server is ready.
	healthPath string
	// aiperfEnv holds defaults for the server's environment when AIPerf is its client.
	aiperfEnv map[string]string

	// lint checks the finished plan. It may be nil.
	lint func(g *rendering)
}

// engines lists the values of a recipe's engine key.
var engines = map[string]*engineEntry{
	"vllm":   vllmEngine,
	"sglang": sglangEngine,
	"trtllm": trtllmEngine,
	"atom":   atomEngine,
	"script": scriptEngine,
	"none":   noEngine,
}

// scriptEngine stands for InferenceX's own script, which starts a server and a client by itself.
var scriptEngine = &engineEntry{}

// commandEngine runs a recipe's own command. Such a recipe writes the flags for speculation and
// offload itself, from the names in its scope.
var commandEngine = &engineEntry{
	launch:     func(g *rendering) []string { return g.texts(g.recipe.file.Command) },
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

// checkFlag refuses a flag that follows from something else, in any spelling. The parallel
// sizes are left to package launch, which holds the finished command against the config.
func (e *engineEntry) checkFlag(flag string) error {
	if e.program == nil {
		return nil
	}
	setting := e.program.SettingOf(flag)
	source := launch.SourceOf(setting)
	if setting == engine.SettingsFile && e.program == engine.TRTLLM {
		source = trtllmFile + " under files"
	}
	if source == "" || setting == engine.Placement {
		return nil
	}
	return fmt.Errorf("%s cannot be set here: it comes from %s", flag, source)
}

const (
	servedNameFlag = "--served-model-name"
	loopbackHost   = "127.0.0.1"
)

func loopback(port string) string { return "http://" + loopbackHost + ":" + port }

// serve completes the start of an engine's command with as what, and where, it answers.
func (g *rendering) serve(portFlag string, start ...string) []string {
	const room = 16
	argv := append(make([]string, 0, len(start)+room), start...)
	if !g.servesAsPath {
		argv = append(argv, servedNameFlag, g.servedName())
	}
	return append(argv, "--host", loopbackHost, portFlag, g.enginePort())
}

// withSizes adds the flags that follow from the point's parallel sizes. Where a recipe spells out a size of 1, which
// is the default, that gives way to a larger one of the point's.
func (g *rendering) withSizes(argv []string) []string {
	program := g.engine.program
	argv = program.WithSizes(argv, g.point.Roles()[0].Sizes())
	g.flags = slices.DeleteFunc(g.flags, func(flag member) bool {
		setting := program.SettingOf(flag.key)
		return string(flag.value) == "1" && setting.IsSize() && program.Size(argv, setting) > 0
	})
	return argv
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
