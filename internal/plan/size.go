package plan

// TextBytes is the length of the texts that a recipe or a submitter can put in a plan,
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
	if p.Member != nil {
		size.addMember(p.Member)
	}
	return int(size)
}

type textSize int

// surroundings stands for the JSON around one value.
const surroundings = 8

func (s *textSize) add(texts ...string) {
	for _, text := range texts {
		*s += textSize(len(text) + surroundings)
	}
}

// addValues counts numbers and other values of a bounded length.
func (s *textSize) addValues(count int) { *s += textSize(count * surroundings) }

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

func (s *textSize) addMember(m *Member) {
	for _, host := range m.Hosts {
		s.add(host.Name, host.Address, host.Interface)
		s.add(host.RDMA...)
	}
	for _, mount := range m.Mounts {
		s.add(mount.Source, mount.Target)
	}
	for _, file := range m.Copies {
		s.add(file.Path)
		*s += textSize(len(file.Content))
	}
	s.add(m.WeightsLink)
	s.addMap(m.Env)
	for i := range m.Processes {
		s.addGangProcess(&m.Processes[i])
	}
	if m.Head != nil {
		s.addChecks(m.Head.Ready)
		s.add(m.Head.Flush...)
		for _, endpoint := range m.Head.Metrics {
			s.add(string(endpoint.Role), endpoint.URL)
		}
	}
}

func (s *textSize) addGangProcess(p *GangProcess) {
	s.add(p.Name, string(p.Role))
	s.add(p.Argv...)
	s.add(p.Unset...)
	s.addMap(p.Env)
	s.addMap(p.Prepend)
	s.addValues(len(p.GPUs) + len(p.Ports))
	s.addChecks(p.After)
	s.addChecks(p.Ready)
	if p.Proxy != nil {
		s.add(p.Proxy.HashHeader)
		s.add(p.Proxy.Upstreams...)
	}
	if p.MPI != nil {
		s.addValues(len(p.MPI.Members))
	}
}

func (s *textSize) addChecks(checks []Check) {
	for _, check := range checks {
		s.add(string(check.Kind), check.Target, check.Process)
	}
}
