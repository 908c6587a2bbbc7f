// Package ladders runs the real frontier strategy on recorded results, in virtual time.
// The strategy sees a point's figures only once it has chosen the point, and that has run.
package ladders

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/strategy"
)

// A File holds recorded curves.
type File struct {
	// LoadSeconds is how long a server takes to start.
	LoadSeconds float64 `json:"load_seconds"`
	Curves      []Curve `json:"curves"`
}

// A Curve is the points that compete for one frontier.
type Curve struct {
	Name   string  `json:"name"`
	Points []Point `json:"points"`
}

// A Place names a point of a curve.
type Place struct {
	Arm  string `json:"arm"`
	Conc int    `json:"conc"`
}

// A Point is one recorded result.
type Point struct {
	Place
	GPUs          int     `json:"gpus"`
	Interactivity float64 `json:"interactivity"`
	Throughput    float64 `json:"tput_per_gpu"`
	Seconds       float64 `json:"seconds"`
}

// Parse reads a file of curves.
func Parse(data []byte) (*File, error) {
	file := new(File)
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), file); err != nil {
		return nil, err
	}
	if len(file.Curves) == 0 || file.LoadSeconds < 0 {
		return nil, errors.New(`expected an object with "curves", and a "load_seconds" of 0 or more`)
	}
	for _, curve := range file.Curves {
		for i, p := range curve.Points {
			if p.Conc < 1 || p.GPUs < 1 || p.Seconds < 0 {
				return nil, fmt.Errorf("curve %q, point %d: conc and gpus must be above 0, and seconds not below",
					curve.Name, i+1)
			}
		}
	}
	return file, nil
}

// An Outcome is what the search did with one curve.
type Outcome struct {
	Name string `json:"name"`
	// Measured is in the order in which the points were chosen.
	Measured []Place `json:"measured"`
	// GPUSeconds counts every start of a server, and FullGPUSeconds is for running each point on a server of its own.
	GPUSeconds     float64 `json:"gpu_seconds"`
	FullGPUSeconds float64 `json:"full_gpu_seconds"`
	// Frontier counts the points that no other beats, and Reached those that a measured point is within 2% of.
	Frontier int `json:"frontier_points"`
	Reached  int `json:"frontier_points_reached"`
}

// A run is one curve's sweep, on as many hosts as it can use. Job i+1 is point i.
type run struct {
	curve       Curve
	loadSeconds float64
	jobs        []job.Job
	results     []job.Result
	// ends has when each running job will end.
	ends    map[int]float64
	now     float64
	outcome Outcome
}

// Search runs the strategy on a curve. With shareServer, the points of an arm can take turns on one server.
func Search(curve Curve, loadSeconds float64, shareServer bool) Outcome {
	r := &run{curve: curve, loadSeconds: loadSeconds, ends: map[int]float64{}}
	r.outcome = Outcome{Name: curve.Name, Measured: []Place{}}
	for i, p := range curve.Points {
		j := job.Job{
			ID:       job.ID(i + 1),
			State:    job.Queued,
			Deferred: true,
			Point:    job.Point{Conc: p.Conc},
			Variant:  job.Variant{{Name: "arm", Value: p.Arm}},
		}
		if shareServer {
			j.Server = "server of " + p.Arm
		}
		r.jobs = append(r.jobs, j)
	}
	r.decide(nil)
	for len(r.ends) > 0 {
		ended := r.finishNext()
		r.decide(ended)
		ended.Attempts[0].Open = false
	}
	r.score()
	return r.outcome
}

// decide applies the strategy's step, and starts what can start. The server of the job that has just ended is
// still loaded.
func (r *run) decide(ended *job.Job) {
	step := strategy.Next(request.Spec{Frontier: true}, r.jobs, r.results)
	for _, skipped := range step.Skip {
		job.Skip.Apply(&r.jobs[skipped.Job-1].State)
	}
	for _, released := range step.Release {
		r.jobs[released.Job-1].Deferred = false
		r.outcome.Measured = append(r.outcome.Measured, r.curve.Points[released.Job-1].Place)
	}
	var due []*job.Job
	for i := range r.jobs {
		if j := &r.jobs[i]; j.State == job.Queued && !j.Deferred {
			due = append(due, j)
		}
	}
	slices.SortStableFunc(due, func(a, b *job.Job) int { return cmp.Compare(a.Point.Conc, b.Point.Conc) })
	for _, j := range due {
		usesItsServer := func(other job.Job) bool { return other.State == job.Running && other.Server == j.Server }
		switch {
		case j.Server == "":
			r.start(j, 0, r.loadSeconds)
		case slices.ContainsFunc(r.jobs, usesItsServer):
		case ended != nil && ended.Server == j.Server:
			r.start(j, ended.Attempts[0].Load+1, 0)
		default:
			r.start(j, 1, r.loadSeconds)
		}
	}
}

func (r *run) start(j *job.Job, load int, startSeconds float64) {
	index := int(j.ID - 1)
	p := r.curve.Points[index]
	job.Start.Apply(&j.State)
	j.Attempts = []job.Attempt{
		{Open: true, Load: load, Stages: []job.StageStart{{Stage: job.StageServer, Seconds: startSeconds}}},
	}
	r.ends[index] = r.now + startSeconds + p.Seconds
	r.outcome.GPUSeconds += float64(p.GPUs) * (startSeconds + p.Seconds)
}

// finishNext ends the job that is due first, and only now shows its figures.
func (r *run) finishNext() *job.Job {
	first := -1
	for i := range r.jobs {
		end, running := r.ends[i]
		if running && (first < 0 || end < r.ends[first]) {
			first = i
		}
	}
	r.now = r.ends[first]
	delete(r.ends, first)
	j := &r.jobs[first]
	p := r.curve.Points[first]
	job.Succeed.Apply(&j.State)
	j.Attempts[0].Stages = append(j.Attempts[0].Stages, job.StageStart{Stage: job.StageWorkload, Seconds: p.Seconds})
	result := job.Result{Job: j.ID}
	result.Summary = job.Summary{Interactivity: p.Interactivity, ThroughputPerGPU: p.Throughput}
	r.results = append(r.results, result)
	return j
}

func (r *run) score() {
	const within = 0.98
	for _, p := range r.curve.Points {
		r.outcome.FullGPUSeconds += float64(p.GPUs) * (r.loadSeconds + p.Seconds)
		beats := func(other Point) bool {
			atLeastAsGood := other.Interactivity >= p.Interactivity && other.Throughput >= p.Throughput
			return atLeastAsGood && (other.Interactivity > p.Interactivity || other.Throughput > p.Throughput)
		}
		if slices.ContainsFunc(r.curve.Points, beats) {
			continue
		}
		r.outcome.Frontier++
		reaches := func(m job.Result) bool {
			return m.Summary.Interactivity >= within*p.Interactivity &&
				m.Summary.ThroughputPerGPU >= within*p.Throughput
		}
		if slices.ContainsFunc(r.results, reaches) {
			r.outcome.Reached++
		}
	}
}

// Total adds up the costs and the frontiers of some outcomes.
func Total(outcomes []Outcome) Outcome {
	total := Outcome{Name: "all"}
	for _, o := range outcomes {
		total.Measured = append(total.Measured, o.Measured...)
		total.GPUSeconds += o.GPUSeconds
		total.FullGPUSeconds += o.FullGPUSeconds
		total.Frontier += o.Frontier
		total.Reached += o.Reached
	}
	return total
}
