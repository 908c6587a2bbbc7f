package gang

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

// A Description is a gang as a whole, for people and for comparison with what InferenceX's tools launch.
type Description struct {
	Recipe    string             `json:"recipe"`
	Point     job.Point          `json:"point"`
	Concs     []int              `json:"concurrencies"`
	Hosts     []plan.Host        `json:"hosts"`
	Processes []DescribedProcess `json:"processes"`
	// Files are those written to /logs, parsed.
	Files        map[string]json.RawMessage `json:"files"`
	ContainerEnv map[string]string          `json:"container_env,omitempty"`
	Nginx        *DescribedProxy            `json:"nginx,omitempty"`
	// Members are the plans that the hosts execute.
	Members []*plan.Plan `json:"members"`
}

// A DescribedProcess is a process as srt-slurm and AMD's scripts know it. A worker under MPI is one.
type DescribedProcess struct {
	Name   string            `json:"name"`
	Role   job.Role          `json:"role"`
	Worker *int              `json:"worker"`
	Host   int               `json:"host"`
	GPUs   []int             `json:"gpus"`
	MPI    *DescribedMPI     `json:"mpi,omitempty"`
	Argv   []string          `json:"argv"`
	Env    map[string]string `json:"env"`
	Unset  []string          `json:"unset,omitempty"`
}

// DescribedMPI gives the hosts of a worker under MPI, and its number of ranks.
type DescribedMPI struct {
	Hosts []int `json:"hosts"`
	Ranks int   `json:"ranks"`
}

// A DescribedProxy is what the agent does in place of nginx.
type DescribedProxy struct {
	Listen     int      `json:"listen"`
	Upstreams  []string `json:"upstreams"`
	HashHeader *string  `json:"hash_header"`
}

// Describe puts the launch and its members' plans together.
func (l *Launch) Describe(concs []int, members []*plan.Plan) (*Description, error) {
	head := members[l.HeadIndex]
	d := &Description{
		Recipe:       l.Recipe,
		Point:        head.Point,
		Concs:        concs,
		Hosts:        l.Hosts,
		Files:        map[string]json.RawMessage{},
		ContainerEnv: head.Member.Env,
		Members:      members,
	}
	for _, p := range l.Processes {
		if p.MPI != nil && p.Rank > 0 {
			continue
		}
		d.Processes = append(d.Processes, describeProcess(p))
		if p.Proxy != nil {
			d.Nginx = &DescribedProxy{Listen: p.Ports[0], Upstreams: p.Proxy.Upstreams}
			if p.Proxy.HashHeader != "" {
				d.Nginx.HashHeader = &p.Proxy.HashHeader
			}
		}
	}
	for name, content := range l.Files {
		parsed, err := fileAsJSON(name, plan.Unliteral(content))
		if err != nil {
			return nil, fmt.Errorf("describing %s: %w", name, err)
		}
		d.Files[name] = parsed
	}
	return d, nil
}

func describeProcess(p Process) DescribedProcess {
	d := DescribedProcess{
		Name:  p.Name,
		Role:  p.Role,
		Host:  p.Member,
		GPUs:  append([]int{}, p.GPUs...),
		Argv:  []string{},
		Env:   map[string]string{},
		Unset: p.Unset,
	}
	if p.Role.IsWorker() {
		d.Worker = &p.Worker
	}
	if p.MPI != nil {
		d.MPI = &DescribedMPI{Hosts: p.MPI.Members, Ranks: p.MPI.Ranks}
	}
	for _, arg := range p.Argv {
		d.Argv = append(d.Argv, plan.Unliteral(arg))
	}
	maps.Copy(d.Env, p.Env)
	for name, directories := range p.Prepend {
		d.Env[name] = directories + ":" // what the image has follows
	}
	for name, value := range d.Env {
		d.Env[name] = plan.Unliteral(value)
	}
	return d
}

func fileAsJSON(name, content string) (json.RawMessage, error) {
	if extension := path.Ext(name); extension != ".yaml" && extension != ".json" {
		return json.Marshal(content)
	}
	var parsed any // a file of an engine's settings may hold anything
	if err := yaml.Unmarshal([]byte(content), &parsed); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(parsed)
	if err != nil {
		// JSON cannot hold all of YAML, such as a mapping with numbers for keys.
		return json.Marshal(content)
	}
	return encoded, nil
}
