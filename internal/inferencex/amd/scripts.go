package amd

import (
	"fmt"

	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/job"
)

// launcher is the script with which InferenceX starts a job on AMD's cluster.
const launcher = "mi355x-amds"

// checkScripts reports any change to the scripts that InferenceX would run for the row.
func (r *reading) checkScripts(files *repo.Reader) error {
	p := r.point
	entry := fmt.Sprintf("%s_%s_mi355x_%s.sh", p.ModelPrefix, p.Precision, p.Framework)
	client := "bench.sh"
	if p.Scenario == job.Agentic {
		entry = "agentic/" + entry
		client = "trace_replay.sh"
	}
	names := []string{"submit.sh", "job.slurm", "server.sh", "setup_deps.sh", client}
	if p.Framework == atomFramework {
		names = append(names, "server_atom.sh", "env_atom.sh")
	} else {
		names = append(names, "server_sglang.sh", "env.sh")
	}

	paths := []string{"benchmarks/multi_node/" + entry}
	for _, name := range names {
		paths = append(paths, scriptsDir+name)
	}
	if err := files.CheckScripts(r.spec, paths...); err != nil {
		return err
	}
	return files.CheckLauncher(r.spec, launcher)
}
