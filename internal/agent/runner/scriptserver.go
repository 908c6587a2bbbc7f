package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/agent/rundir"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
	"gpusweep/internal/process"
)

// A seenServer is an engine or a sidecar that a script has started.
type seenServer struct {
	pid  int
	args []string
	// command has the variables that the script set for it, and its arguments.
	command string
	engine  bool
}

// findServers notes the script's children that have one of its logs open.
func (s *scriptRun) findServers() {
	table, _ := process.List() // without it, the commands come from the script's own files
	for _, child := range table {
		known := slices.ContainsFunc(s.servers, func(seen seenServer) bool { return seen.pid == child.PID })
		if child.Parent != s.process.PID() || known {
			continue
		}
		args := child.Args()
		// Until it runs its program, a child has the script's arguments. The library shows logs with tail.
		if len(args) == 0 || slices.Contains(args, s.path) || path.Base(args[0]) == "tail" {
			continue
		}
		logs := slices.DeleteFunc(child.Files(), func(file string) bool { return s.followed[path.Base(file)] == nil })
		if len(logs) > 0 {
			environ := child.Environ()
			s.port = cmp.Or(variablesOf(environ)["PORT"], s.port)
			command := plan.CommandLine(append(changedVariables(s.env, environ), args...))
			isEngine := path.Base(logs[0]) == journal.ServerLog
			s.servers = append(s.servers, seenServer{pid: child.PID, args: args, command: command, engine: isEngine})
		}
	}
}

// changedVariables returns what a script has exported. What it inherited, such as a token, is left out.
func changedVariables(before, after []string) (changed []string) {
	inherited, now := variablesOf(before), variablesOf(after)
	for _, name := range slices.Sorted(maps.Keys(now)) {
		old, had := inherited[name]
		setByBash := slices.Contains([]string{"_", "PWD", "OLDPWD", "SHLVL"}, name)
		if (!had || old != now[name]) && !setByBash {
			changed = append(changed, name+"="+now[name])
		}
	}
	return changed
}

func variablesOf(environ []string) map[string]string {
	variables := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}

// recordCommands adds the servers' commands to the result: as they were seen, or else as the script wrote them down.
func (s *scriptRun) recordCommands() {
	var commands []string
	for _, server := range s.servers {
		commands = append(commands, server.command)
	}
	if !slices.ContainsFunc(s.servers, func(server seenServer) bool { return server.engine }) {
		for _, name := range s.glob("*_command.txt", "results/*_command.txt") {
			text, _ := s.workspace.ReadFile(name) // it is also kept as a file
			commands = append(commands, strings.TrimSpace(string(text)))
		}
	}
	for _, command := range commands {
		s.noteCommand(command)
	}
}

var portOption = regexp.MustCompile(`--(?:server-)?port[= ](\d+)`)

// engineURL is where the engine listens, which behind a router is not the script's port.
func (s *scriptRun) engineURL() string {
	for _, server := range s.servers {
		if match := portOption.FindStringSubmatch(server.command); match != nil && server.engine {
			return loopback(match[1])
		}
	}
	return loopback(s.port)
}

// A stallWatch tells a server that has hung from one that is busy, or that has nothing to do.
type stallWatch struct {
	url, model string
	// metrics has each worker's page. Without any, the server's own is read.
	metrics []string
	// timeout is how long the server may do nothing before it is probed, and probeTimeout how long it has to answer.
	timeout, probeTimeout time.Duration
	// log grows with each request, and is the sign of life of an engine without metrics.
	log       string
	noMetrics bool
}

// watchForStall ends the run if the server hangs before a script or a client has ended. That would wait for hours.
func (r *run) watchForStall(ctx context.Context, w *stallWatch, ended <-chan struct{}) {
	w.timeout = r.plan.Workload.StallTimeout.Duration()
	w.probeTimeout = w.timeout
	w.log = r.dir.Path(rundir.OutputDir, r.serverLog())
	if w.timeout > 0 && w.await(ctx, ended) {
		r.abort(fmt.Errorf("the server stopped making progress: it did nothing for %s, and then answered no request",
			w.timeout))
	}
}

// await reports whether the server stalled before the script ended.
func (w *stallWatch) await(ctx context.Context, ended <-chan struct{}) bool {
	last := w.signOfLife(ctx)
	since := time.Now()
	for tick := time.Tick(w.timeout / 10); ; {
		select {
		case <-ctx.Done():
			return false
		case <-ended:
			return false
		case <-tick:
		}
		now := w.signOfLife(ctx)
		if now == last && time.Since(since) < w.timeout {
			continue
		}
		// Silence alone proves nothing: a client can take a quarter of an hour to prepare its requests.
		if now == last && !w.answers(ctx) && w.signOfLife(ctx) == last {
			return ctx.Err() == nil
		}
		last = now
		since = time.Now()
	}
}

// tokenCounter matches the samples of the engines' counters of prompt and generated tokens.
var tokenCounter = regexp.MustCompile(`(?m)^[\w:]*(prompt|generation)_tokens(_total)?[{ ].*$`)

// signOfLife returns a text that changes whenever the server does some work.
func (w *stallWatch) signOfLife(ctx context.Context) string {
	if !w.noMetrics {
		pages := w.metrics
		if len(pages) == 0 {
			pages = []string{w.url + "/metrics"}
		}
		var counters []string
		silent := false
		for _, url := range pages {
			status, page := ask(ctx, http.MethodGet, url, "", probeTimeout)
			counters = append(counters, tokenCounter.FindAllString(page, -1)...)
			silent = silent || status == 0
		}
		if silent || len(counters) > 0 {
			return strings.Join(counters, "\n")
		}
		w.noMetrics = true // and asking again would make the log grow
	}
	stat, err := os.Stat(w.log)
	if err != nil {
		return ""
	}
	return fmt.Sprint(stat.Size())
}

// answers reports whether the server deals with a tiny request. A refusal counts, since it may serve under
// another name.
func (w *stallWatch) answers(ctx context.Context) bool {
	body := fmt.Sprintf(`{"model": %q, "prompt": "Are you there?", "max_tokens": 2}`, w.model)
	status, _ := ask(ctx, http.MethodPost, w.url+"/v1/completions", body, w.probeTimeout)
	return status > 0 && status < http.StatusInternalServerError
}

// ask returns a status of 0 if no whole answer comes in time.
func ask(ctx context.Context, method, url, body string, limit time.Duration) (status int, answer string) {
	const maxAnswer = 16 << 20
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, ""
	}
	req.Header.Set("Content-Type", "application/json")
	client := http.Client{Transport: direct.Transport, Timeout: limit}
	resp, err := client.Do(req)
	if err != nil {
		return 0, ""
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return 0, ""
	}
	return resp.StatusCode, string(data)
}
