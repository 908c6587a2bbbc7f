package srt

import (
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"gpusweep/configs"
	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/job"
	"gpusweep/internal/launch/layout"
	"gpusweep/internal/plan"
	"gpusweep/internal/yamlfile"
)

// A launcherTable is configs/multi-node/launchers.yaml.
type launcherTable struct {
	Refs      yamlfile.Map[release] `yaml:"refs,required"`
	Launchers []launcher            `yaml:"launchers,required"`
}

// A release is a ref of srt-slurm.
type release struct {
	Dialect string `yaml:"dialect,required"`
	// Fork is the GitHub repository that has the ref, if NVIDIA's does not.
	Fork string `yaml:"fork"`
	// ScriptsFrom is the ref of NVIDIA's whose configs/ stands in when the fork is not at hand.
	// Recipes have no such stand-in, since they decide the numbers.
	ScriptsFrom string `yaml:"scripts-from"`
}

// A launcher is the script that InferenceX runs on one cluster.
type launcher struct {
	Name string     `yaml:"name,required"`
	When repo.Match `yaml:"when"`
	// Refs ends with an entry that matches every row.
	Refs    []refChoice `yaml:"refs,required"`
	Weights []struct {
		When repo.Match `yaml:"when"`
		Name string     `yaml:"name,required"`
	} `yaml:"weights"`
	// Every edit that matches the row applies.
	Edits []edit `yaml:"edits"`
}

type refChoice struct {
	When repo.Match `yaml:"when"`
	Ref  string     `yaml:"ref,required"`
	// PowerRef replaces Ref for a recipe that has dcgm-power telemetry.
	PowerRef string `yaml:"power-ref"`
}

// An edit is a change that a launcher makes to a recipe.
type edit struct {
	When        repo.Match `yaml:"when"`
	SetupScript string     `yaml:"setup-script"`
	// Mount is HOST:CONTAINER. It is left out on a host that lacks the directory.
	Mount string `yaml:"mount"`
	// ReplaceMaxAttempts replaces health_check.max_attempts, if the recipe has it.
	ReplaceMaxAttempts int           `yaml:"replace-max-attempts"`
	ReadyTimeout       time.Duration `yaml:"ready-timeout"`
	// Set adds engine settings to each role that has the setting Beside.
	Beside string   `yaml:"beside"`
	Set    settings `yaml:"set"`
}

var table = sync.OnceValue(func() *launcherTable {
	return yamlfile.MustDecode[*launcherTable](yamlfile.File{Name: "launchers.yaml", Content: configs.Launchers})
})

// launcherOf returns the launcher of a point's cluster. The table's last one matches every point.
func launcherOf(p job.Point) *launcher {
	launchers := table().Launchers
	return &launchers[slices.IndexFunc(launchers, func(l launcher) bool { return l.When.Matches(p) })]
}

// refs returns the ref of srt-slurm that a point runs with. A row may name its own.
func (l *launcher) refs(p job.Point) refChoice {
	if own := p.Setting(refSetting); own != "" {
		return refChoice{Ref: own}
	}
	return l.Refs[slices.IndexFunc(l.Refs, func(c refChoice) bool { return c.When.Matches(p) })]
}

// releaseAt returns what is known of a ref. One that the table lacks is taken to be recent.
func releaseAt(ref string) (r release, known bool) {
	r, known = table().Refs.Get(ref)
	if !known {
		r.Dialect = layout.NewestDialect
	}
	return r, known
}

// weightsName is the name of the directory that holds a point's weights on the cluster.
func (l *launcher) weightsName(p job.Point) string {
	for _, w := range l.Weights {
		if w.When.Matches(p) {
			return w.Name
		}
	}
	return path.Base(p.Model)
}

// applyEdits changes the recipe as its launcher would.
func (r *reading) applyEdits() {
	for _, e := range r.launcher.Edits {
		if !e.When.Matches(r.spec.Point) {
			continue
		}
		if e.SetupScript != "" {
			r.SetupScript = e.SetupScript
		}
		if source, target, ok := strings.Cut(e.Mount, ":"); ok {
			r.spec.Mounts = append(r.spec.Mounts, plan.Mount{Source: source, Target: target, Optional: true})
		}
		if e.ReplaceMaxAttempts > 0 && r.HealthCheck.MaxAttempts > 0 {
			r.HealthCheck.MaxAttempts = e.ReplaceMaxAttempts
		}
		if e.ReadyTimeout > 0 {
			r.HealthCheck = healthCheck{MaxAttempts: int(e.ReadyTimeout.Seconds()), Interval: 1}
		}
		for _, role := range r.sections() {
			if e.Beside != "" && role.Args.find(e.Beside) != nil {
				for _, entry := range e.Set {
					role.Args.set(entry.Key, entry.Value)
				}
			}
		}
	}
}
