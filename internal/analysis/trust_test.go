package analysis

import (
	"testing"

	"gpusweep/internal/job"
)

func TestReusable(t *testing.T) {
	secondLoad := func(r *job.Result) { r.SharedServer = &job.Load{Number: 2} }
	for name, test := range map[string]struct {
		change edit
		server string
		want   bool
	}{
		"the same":          {change: func(*job.Result) {}, want: true},
		"of another config": {change: func(r *job.Result) { r.Config = "renamed" }, want: true},
		"of a script in a tree": {
			change: func(r *job.Result) { r.Driver, r.Tree = job.DriverScript, "abc" }, want: true,
		},
		"of a used server, to share": {change: secondLoad, server: "key", want: true},
		"of a used server":           {change: secondLoad},
		"of an agent's own script":   {change: func(r *job.Result) { r.Driver = job.DriverScript }},
		"not run in its image":       {change: func(r *job.Result) { r.Sandbox = job.SandboxProcess }},
		"simulated":                  {change: func(r *job.Result) { r.Simulated = true }},
		"flagged":                    {change: func(r *job.Result) { r.Warnings = []string{"doubt"} }},
		"unaccepted":                 {change: func(r *job.Result) { r.Accepted = false }},
		"of other work":              {change: otherWork},
		"of another pool":            {change: func(r *job.Result) { r.Point.Runner = "h200" }},
		"of a sibling":               {change: dram(5)},
	} {
		j := &job.Job{Config: "c", Point: measured(1, 1, 1).Point, Server: test.server}
		if got := Reusable(new(measured(1, 1, 1, test.change)), j); got != test.want {
			t.Errorf("a result that is %s: reusable is %t", name, got)
		}
	}
}
