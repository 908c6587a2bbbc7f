package plan

import (
	"maps"
	"slices"
)

// Printed is a plan as the API and the commands show it. A plan with one server also
// names that server and its sidecars, which is all that most readers want of its processes.
type Printed struct {
	Plan
	Server   *Command  `json:"server,omitempty" doc:"The process that serves the model, if the launch has just one"`
	Sidecars []Command `json:"sidecars,omitzero" doc:"The processes that run beside that server"`
}

// A Command is a process of a launch with one server.
type Command struct {
	Name        string            `json:"name" doc:"The process's name, which is also that of its log"`
	Argv        []string          `json:"argv" doc:"Its command and arguments"`
	Env         map[string]string `json:"env" doc:"The environment variables to set"`
	Unset       []string          `json:"unset,omitempty" doc:"The environment variables to remove"`
	Ready       Readiness         `json:"ready" doc:"How to tell that it has come up"`
	AfterServer bool              `json:"after_server,omitempty" doc:"This sidecar starts once the server is ready, and not before it"`
}

// Readiness says when a process may be relied on: once URL answers 200 or,
// without a URL, once it has stayed alive for Timeout.
type Readiness struct {
	URL     string  `json:"http,omitempty" doc:"The URL that answers once the process is ready"`
	Timeout Seconds `json:"timeout_s" doc:"Seconds to wait for the URL or, without one, that the process must stay alive"`
}

// Print returns the plan as it is shown, or nil for no plan.
func (p *Plan) Print() *Printed {
	if p == nil {
		return nil
	}
	printed := &Printed{Plan: *p}
	server := p.Server()
	if server == nil {
		return printed
	}
	printed.Server = new(commandOf(server))
	printed.Sidecars = []Command{}
	for i := range p.Member.Processes {
		if process := &p.Member.Processes[i]; process != server {
			sidecar := commandOf(process)
			sidecar.AfterServer = slices.ContainsFunc(process.After, func(c Check) bool { return c.Process == server.Name })
			printed.Sidecars = append(printed.Sidecars, sidecar)
		}
	}
	return printed
}

// Server returns the one worker of a launch, or nil if it has several or none.
func (p *Plan) Server() *Process {
	if p.Member.InGang() {
		return nil
	}
	var server *Process
	for i := range p.Member.Processes {
		if process := &p.Member.Processes[i]; process.Role.IsWorker() {
			if server != nil {
				return nil
			}
			server = process
		}
	}
	return server
}

func commandOf(p *Process) Command {
	command := Command{Name: p.Name, Argv: p.Argv, Env: map[string]string{}, Unset: p.Unset}
	maps.Copy(command.Env, p.Env)
	if len(p.Ready) == 0 {
		return command
	}
	command.Ready.Timeout = p.Ready[0].Timeout
	if p.Ready[0].Kind == CheckHTTP {
		command.Ready.URL = p.Ready[0].Target
	}
	return command
}
