package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// script writes a member's processes as shell commands, with what each waits for as a comment.
func (m *Member) script() string {
	var b strings.Builder
	for i := range m.Processes {
		p := &m.Processes[i]
		fmt.Fprintf(&b, "\n# %s", p.Name)
		if len(p.GPUs) > 0 {
			fmt.Fprintf(&b, ", on GPUs %s", strings.Trim(fmt.Sprint(p.GPUs), "[]"))
		}
		if waits := waitsFor(p.After); waits != "" {
			fmt.Fprintf(&b, ", after %s", waits)
		}
		b.WriteString("\n")

		switch {
		case p.NATS != nil:
			fmt.Fprintf(&b, "# The agent serves NATS on port %d, for messages of up to %d MiB.\n",
				p.NATS.Port, p.NATS.MaxPayload>>20)
		case p.Proxy != nil:
			fmt.Fprintf(&b, "# The agent spreads port %d over %s.\n", p.Proxy.Port, strings.Join(p.Proxy.Upstreams, ", "))
		case len(p.Argv) == 0:
			fmt.Fprintf(&b, "# mpirun on %s starts these ranks, through the agent.\n", m.Hosts[p.MPI.Members[0]].Name)
		default:
			b.WriteString(m.pasteable(p).script())
		}
	}
	return b.String()
}

// pasteable returns a process as a person would start it, with ssh in place of the agent's relay.
func (m *Member) pasteable(p *GangProcess) Process {
	env := map[string]string{}
	maps.Copy(env, m.Env)
	maps.Copy(env, p.Env)
	for name, directories := range p.Prepend {
		env[name] = directories + ":${" + name + "}"
	}
	for _, name := range p.Unset {
		delete(env, name)
	}
	return Process{Argv: m.Command(p, "ssh"), Env: env, Unset: p.Unset}
}

func waitsFor(checks []Check) string {
	var names []string
	for _, check := range checks {
		names = append(names, check.Process)
	}
	return strings.Join(slices.Compact(names), ", ")
}

// mountsScript lists what the member's container has to be started with.
func (m *Member) mountsScript() string {
	var b strings.Builder
	for _, mount := range m.Mounts {
		fmt.Fprintf(&b, "# mount %q at %q\n", cmp.Or(mount.Source, "tmpfs"), mount.Target)
	}
	for _, file := range m.Copies {
		fmt.Fprintf(&b, "# copy %q, of %d bytes, into %s\n", file.Path, len(file.Content), ScratchDir)
	}
	return b.String()
}
