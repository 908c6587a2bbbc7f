package migrations

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"gpusweep/internal/failure"
)

// convertAttempts brings the failures, stages and plans that earlier releases stored to one form each.
func convertAttempts(ctx context.Context, tx *sql.Tx) error {
	// A failure may quote a NUL from a log, and then Postgres cannot take its JSON apart.
	err := rewrite[object, object]{
		query:   `SELECT seq, coalesce(failure, '{}') FROM attempts WHERE state = 'failed' AND fingerprint = ''`,
		convert: addFingerprint14,
		update: `
			UPDATE attempts SET failure = value, fingerprint = substring(value::text FROM '"fingerprint":"(\w+)"')
			FROM batch WHERE seq = key`,
	}.Run(ctx, tx)
	if err != nil {
		return fmt.Errorf("giving failures their fingerprints: %w", err)
	}
	if _, err := tx.ExecContext(ctx, `DROP INDEX attempts_without_fingerprint`); err != nil {
		return err
	}
	err = rewrite[[]stage14, []stage14]{
		query:   `SELECT seq, stages FROM attempts WHERE stages -> 1 IS NOT NULL`,
		convert: timeStages14,
		update:  `UPDATE attempts SET stages = value::jsonb FROM batch WHERE seq = key AND stages <> value::jsonb`,
	}.Run(ctx, tx)
	if err != nil {
		return fmt.Errorf("timing stages: %w", err)
	}
	err = rewrite[object, object]{
		query:   `SELECT seq, plan FROM attempts WHERE plan IS NOT NULL`,
		convert: convertPlan14,
		update:  `UPDATE attempts SET plan = value FROM batch WHERE seq = key`,
	}.Run(ctx, tx)
	if err != nil {
		return fmt.Errorf("converting plans: %w", err)
	}
	return nil
}

// addFingerprint14 uses the running release's function, since an old failure must match the new ones like it.
func addFingerprint14(f object) (object, error) {
	var evidence, message string
	if err := cmp.Or(f.get("evidence", &evidence), f.get("message", &message)); err != nil {
		return nil, err
	}
	return f.with("fingerprint", failure.Fingerprint(cmp.Or(evidence, message, "no reason was given")))
}

type stage14 struct {
	Stage   string    `json:"stage"`
	At      time.Time `json:"at"`
	Seconds float64   `json:"seconds,omitempty"`
}

// timeStages14 puts stages in order, and gives each the time until the next. They were once stored as they arrived.
func timeStages14(stages []stage14) ([]stage14, error) {
	slices.SortStableFunc(stages, func(a, b stage14) int { return a.At.Compare(b.At) })
	for i, next := range stages[1:] {
		if took := next.At.Sub(stages[i].At); took > 0 {
			stages[i].Seconds = took.Round(time.Millisecond).Seconds()
		}
	}
	return stages, nil
}

// convertPlan14 gives every plan a member with a list of processes, where only a gang's plans had one.
func convertPlan14(plan object) (object, error) {
	var (
		server                  command14
		sidecars                []command14
		needs, workload, member object
		gpus                    int
	)
	err := cmp.Or(plan.get("server", &server), plan.get("sidecars", &sidecars), plan.get("needs", &needs),
		plan.get("workload", &workload), plan.get("member", &member))
	if err != nil {
		return nil, err
	}
	if err := needs.get("gpus", &gpus); err != nil {
		return nil, err
	}
	delete(plan, "server")
	delete(plan, "sidecars")
	delete(needs, "features")
	err = cmp.Or(plan.set("needs", needs), convertWorkload14(workload, server), plan.set("workload", workload))
	if err != nil {
		return nil, err
	}
	if member == nil {
		return plan.with("member", oneHost14(server, sidecars, gpus))
	}
	if err := convertServices14(member); err != nil {
		return nil, err
	}
	return plan.with("member", member)
}

// convertWorkload14 gives a script the timeout of the server that it starts. AIPerf's command has no readiness.
func convertWorkload14(workload object, server command14) error {
	return cmp.Or(
		workload.edit("script", func(script object) error {
			return script.set("ready_timeout_s", server.Ready.Timeout)
		}),
		workload.edit("client", func(client object) error {
			delete(client, "ready")
			return nil
		}))
}

// convertServices14 gives an address to the services that the agent itself runs, which listened on every interface.
func convertServices14(member object) error {
	listen := func(service object) error {
		var port int
		if err := service.get("port", &port); err != nil {
			return err
		}
		delete(service, "port")
		return service.set("listen", fmt.Sprint(":", port))
	}
	var processes []object
	if err := member.get("processes", &processes); err != nil {
		return err
	}
	for _, process := range processes {
		if err := cmp.Or(process.edit("nats", listen), process.edit("proxy", listen)); err != nil {
			return err
		}
	}
	return member.set("processes", processes)
}

// A command14 is the server or a sidecar of a plan for one host, as it was stored.
type command14 struct {
	Name  string          `json:"name"`
	Argv  []string        `json:"argv"`
	Env   json.RawMessage `json:"env"`
	Unset []string        `json:"unset"`
	Ready struct {
		URL     string  `json:"http"`
		Timeout float64 `json:"timeout_s"`
	} `json:"ready"`
	AfterServer bool `json:"after_server"`
}

type member14 struct {
	Index     int             `json:"index"`
	Hosts     json.RawMessage `json:"hosts"`
	Processes []process14     `json:"processes"`
	Head      struct {
		Ready []check14 `json:"ready"`
	} `json:"head"`
}

type process14 struct {
	Name  string          `json:"name"`
	Role  string          `json:"role"`
	GPUs  []int           `json:"gpus,omitempty"`
	Argv  []string        `json:"argv"`
	Env   json.RawMessage `json:"env,omitempty"`
	Unset []string        `json:"unset,omitempty"`
	After []check14       `json:"after,omitempty"`
	Ready []check14       `json:"ready"`
}

type check14 struct {
	Kind    string  `json:"kind"`
	Target  string  `json:"target,omitempty"`
	Process string  `json:"process"`
	Timeout float64 `json:"timeout_s"`
}

const loopback14 = `[{"name":"localhost","address":"127.0.0.1","interface":"lo"}]`

// oneHost14 lists the processes as they started: some sidecars, then the server, and then the routers in front of it.
func oneHost14(server command14, sidecars []command14, gpus int) member14 {
	member := member14{Hosts: json.RawMessage(loopback14), Processes: []process14{}}
	member.Head.Ready = []check14{}
	if len(server.Argv) == 0 { // a script starts its own
		return member
	}
	commands := map[string][]command14{"agg": {server}}
	for _, sidecar := range sidecars {
		role := "sidecar"
		if sidecar.AfterServer {
			role = "router"
		}
		commands[role] = append(commands[role], sidecar)
	}
	for _, role := range []string{"sidecar", "agg", "router"} {
		earlier := member.Head.Ready
		for _, c := range commands[role] {
			ready := check14{Kind: "http", Target: c.Ready.URL, Process: c.Name, Timeout: c.Ready.Timeout}
			if ready.Target == "" {
				ready.Kind = "alive"
			}
			process := process14{
				Name: c.Name, Role: role, Argv: c.Argv, Env: c.Env, Unset: c.Unset, After: earlier,
				Ready: []check14{ready},
			}
			if role == "agg" {
				for gpu := range gpus {
					process.GPUs = append(process.GPUs, gpu)
				}
			}
			member.Processes = append(member.Processes, process)
			member.Head.Ready = append(member.Head.Ready, ready)
		}
	}
	return member
}
