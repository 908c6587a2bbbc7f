package plan

// TextBytes is the length of the texts that a recipe or a submitter can put in the plan of a single node,
// with a little more for each to stand for the JSON around it.
func (p *Plan) TextBytes() int {
	var size textSize
	size.addMap(p.Files)
	size.addMap(p.Patches)
	size.add(p.Workload.Corpus, p.Workload.Traces)
	for _, input := range p.Needs.Inputs {
		size.add(string(input))
	}
	for _, downloads := range [][]Download{p.Downloads, p.EngineDownloads} {
		for _, d := range downloads {
			size.add(d.Repo, d.Type, d.Dir)
		}
	}
	for i := range p.Prepare {
		size.addStep(&p.Prepare[i])
	}
	size.addProcess(&p.Server)
	for i := range p.Sidecars {
		size.addProcess(&p.Sidecars[i])
	}
	if p.Workload.Client != nil {
		size.addProcess(p.Workload.Client)
	}
	if p.Workload.Script != nil {
		size.addMap(p.Workload.Script.Env)
	}
	if p.Eval != nil {
		size.addStep(&p.Eval.Step)
	}
	return int(size)
}

type textSize int

func (s *textSize) add(texts ...string) {
	const surroundings = 8
	for _, text := range texts {
		*s += textSize(len(text) + surroundings)
	}
}

func (s *textSize) addMap(texts map[string]string) {
	for name, text := range texts {
		s.add(name, text)
	}
}

func (s *textSize) addStep(step *Step) {
	s.add(step.Name, step.Dir)
	s.add(step.Unless...)
	for _, argv := range step.Commands {
		s.add("")
		s.add(argv...)
	}
}

func (s *textSize) addProcess(p *Process) {
	s.add(p.Name, p.Ready.URL)
	s.add(p.Argv...)
	s.add(p.Unset...)
	s.addMap(p.Env)
}
