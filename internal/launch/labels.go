package launch

import (
	"fmt"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/launch/engine"
)

// label labels the point with the workers that the final commands start, and reports where the config says otherwise.
// A script has no commands until it runs, and is told the config's sizes.
func (s *Spec) label() {
	if len(s.Processes) == 0 {
		return
	}
	labelled := s.Point
	if labelled.Multinode() {
		// A recipe may have other roles than its config, so the sides start out empty.
		prefill, decode := *labelled.Prefill, *labelled.Decode
		decode.Count, decode.LaunchedGPUs, decode.Wide = 0, 0, false
		labelled.Prefill, labelled.Decode = &prefill, &decode
	}
	for _, role := range []job.Role{job.RoleAgg, job.RolePrefill, job.RoleDecode} {
		if leader := s.leaderOf(role); leader != nil {
			labelled = labelled.WithRole(s.labelRole(leader))
		}
	}
	s.Point = labelled
}

// leaderOf returns the first process of the first worker of a role, or nil. All of a role's workers are alike.
func (s *Spec) leaderOf(role job.Role) *Process {
	if i := slices.IndexFunc(s.Processes, func(p Process) bool { return p.Role == role && p.Rank == 0 }); i >= 0 {
		return &s.Processes[i]
	}
	return nil
}

func (s *Spec) labelRole(leader *Process) job.RoleWorkers {
	config := s.Point.Roles()[0].Workers
	if leader.Role == job.RoleDecode {
		config = *s.Point.Decode
	}
	ran := s.count(leader.Role, config)
	command := engine.Parse(leader.Argv)
	s.checkEngine(command.Engine)
	sizes, err := command.Sizes(config.Sizes(), s.readFile)
	if err != nil {
		s.Errors.Addf(s.Pos, "label-mismatch: %v", err)
		return ran
	}
	ran.SetSizes(sizes)
	if s.Own { // there is no config to disagree with
		config = ran.Workers
	}
	s.checkSizes(config, ran)
	if s.CountsIdleGPUs > 0 {
		ran.LaunchedGPUs = s.CountsIdleGPUs
	}
	return ran
}

// count returns how many workers a role has, how many GPUs they hold, and whether each spans hosts.
func (s *Spec) count(role job.Role, config job.Workers) job.RoleWorkers {
	ran := job.RoleWorkers{Role: role, Workers: config}
	ran.Count, ran.LaunchedGPUs, ran.Wide = 0, 0, false
	leaderHost := 0
	for _, p := range s.Processes { // a worker's leader comes before its other ranks
		if p.Role != role {
			continue
		}
		if p.Rank == 0 {
			ran.Count++
			leaderHost = p.Member
		}
		ran.LaunchedGPUs += len(p.GPUs)
		ran.Wide = ran.Wide || p.Member != leaderHost
	}
	return ran
}

func (s *Spec) checkEngine(started *engine.Engine) {
	named := engine.OfFramework(s.Point.Framework)
	if named != nil && started != engine.Other && started != named {
		s.Errors.Addf(s.Pos, "label-mismatch: the config's framework is %s, and the command starts %s",
			s.Point.Framework, started.Name)
	}
}

// checkSizes holds the workers that will run against those of the config.
func (s *Spec) checkSizes(config job.Workers, ran job.RoleWorkers) {
	asked, sizes := config.Sizes(), ran.Sizes()
	held := ran.LaunchedGPUs / ran.Count
	misfit := held > 0 && held != sizes.GPUs() // a recipe for a CPU holds no GPUs
	if asked == sizes && config.Count == ran.Count && !misfit && sizes.EP <= sizes.GPUs() {
		return
	}
	what := "the server"
	askedText, ranText := asked.String(), sizes.String()
	if s.Point.Multinode() {
		what = fmt.Sprintf("the %s workers", ran.Role)
		askedText, ranText = fmt.Sprintf("%dx%s", config.Count, asked), fmt.Sprintf("%dx%s", ran.Count, sizes)
	}
	differs := config.Count != ran.Count || !describes(asked, sizes)

	switch {
	case sizes.EP > sizes.GPUs():
		s.Errors.Addf(s.Pos, "engine-constraints: %s would be %s, with more expert ranks than GPUs; set both sizes",
			what, ranText)
	case differs && !s.LabelsOnly:
		s.Errors.Addf(s.Pos, "label-mismatch: the config says %s, and the command starts %s as %s; make them agree",
			askedText, what, ranText)
	case misfit && (!s.LabelsOnly || held < sizes.GPUs()):
		s.Errors.Addf(s.Pos, "gpu-count: the command starts %s as %s, on %d GPUs each, and the recipe gives each %d",
			what, ranText, sizes.GPUs(), held)
	case misfit:
		s.Warnings.Addf(s.Pos, "gpu-count: %s use %d GPUs each and hold %d, and per-GPU figures are divided by what they hold",
			what, sizes.GPUs(), held)
	case differs || asked.EP != sizes.EP:
		s.Warnings.Addf(s.Pos, "label-mismatch: the config says %s, but %s will run as %s, and the results say so",
			askedText, what, ranText)
	}
}

// describes reports whether a config's sizes are true of a worker, as far as a config can tell. It has no
// field for data-parallel copies, so its tp counts them in. Some engines have only a switch for its ep.
func describes(config, worker job.Sizes) bool {
	sameAttention := config.DPAttn == worker.DPAttn || worker.DP > 1 || worker.TP == 1
	sameExperts := (config.EP > 1) == (worker.EP > 1) || worker.GPUs() == 1
	return config.GPUs() == worker.GPUs() && config.PP == worker.PP && config.PCP == worker.PCP &&
		config.DCP == worker.DCP && sameAttention && sameExperts
}
