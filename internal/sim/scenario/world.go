package scenario

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"gpusweep/internal/health"
	"gpusweep/internal/job"
	"gpusweep/internal/node"
	"gpusweep/internal/scheduler"
)

// A world plays the parts of the store and the agents. The scheduler and the
// health code see only what they would in production, never the faults.
type world struct {
	Scenario
	policy policy
	rng    *rand.Rand
	now    time.Duration

	pool    health.Pool
	hosts   []*host
	jobs    []*simJob // by id, from 1
	arrived int
	queue   []*job.Demand
	passed  map[string]bool // arms and images
	nextID  int

	figures         Figures
	busy, probeTime time.Duration
}

type host struct {
	*node.Node
	bad, excluded bool
	running       *run
	strikes       int
	benchedUntil  time.Duration
}

type simJob struct {
	*job.Demand
	arm      int
	state    job.State
	attempts []job.Attempt
}

type run struct {
	health.Attempt
	job  *simJob
	ends time.Duration
}

const (
	// tick stands for the periodic review, on which timers depend.
	tick    = 5 * time.Minute
	horizon = 60 * 24 * time.Hour
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func (w *world) clock() time.Time { return epoch.Add(w.now) }

func newWorld(s Scenario, p policy, seed uint64) *world {
	s.nodes, s.chance = cmp.Or(s.nodes, 9), cmp.Or(s.chance, 0.04)
	w := &world{Scenario: s, policy: p, rng: rand.New(rand.NewPCG(seed, 0)), passed: map[string]bool{}}
	w.pool = health.Pool{Name: "pool", Nodes: make([]node.Node, s.nodes), History: map[string][]health.Attempt{}}
	for i, rank := range w.rng.Perm(s.nodes) {
		w.pool.Nodes[i] = node.Node{Name: fmt.Sprint("node-", i), Labels: []string{"pool"}, Online: true}
		w.hosts = append(w.hosts, &host{Node: &w.pool.Nodes[i], bad: rank < s.badNodes})
	}
	for arm := range s.nodes * armsPerNode {
		d := job.Demand{Purpose: job.Work, Runner: "pool", Arm: fmt.Sprint("arm-", arm), Image: fmt.Sprint("image-", w.rng.IntN(4))}
		if s.Name == "bad-image" && inBadImage(arm) {
			d.Image = "image-bad"
		}
		if w.rng.Float64() < 0.4 {
			d.Traits = append(d.Traits, job.KVOffload)
		}
		if w.rng.Float64() < 0.5 {
			d.Traits = append(d.Traits, job.SpecDecoding)
		}
		for point := range pointsPerArm {
			d.Job, d.Conc = job.ID(len(w.jobs)+1), 1<<point
			w.jobs = append(w.jobs, &simJob{Demand: new(d), arm: arm, state: job.Queued})
		}
	}
	w.pool.Reference = &job.Demand{Job: -1, Runner: "pool", Arm: "reference", Image: "reference"}
	return w
}

func (w *world) run() Figures {
	for w.now < horizon {
		for ; w.arrived < len(w.jobs) && time.Duration(w.jobs[w.arrived].arm)*w.armEvery <= w.now; w.arrived++ {
			w.queue = append(w.queue, w.jobs[w.arrived].Demand)
		}
		verdict := w.policy.review(w)
		for _, a := range scheduler.Assign(&verdict, w.queue) {
			w.start(a)
		}
		if w.arrived == len(w.jobs) && len(w.queue) == 0 && !slices.ContainsFunc(w.hosts, (*host).working) {
			break
		}
		w.advance()
	}
	w.tally()
	return w.figures
}

func (h *host) working() bool { return h.running != nil && h.running.Purpose == job.Work }

func (w *world) host(name string) *host {
	return w.hosts[slices.IndexFunc(w.hosts, func(h *host) bool { return h.Name == name })]
}

func (w *world) advance() {
	var first *host
	for _, h := range w.hosts {
		if h.running != nil && (first == nil || h.running.ends < first.running.ends) {
			first = h
		}
	}
	if first == nil || first.running.ends > w.now+tick {
		w.now += tick
		return
	}
	w.now = first.running.ends
	w.finish(first)
}

func (w *world) between(low, high time.Duration) time.Duration {
	return low + time.Duration(w.rng.Int64N(int64(high-low)))
}

func (w *world) start(a scheduler.Assignment) {
	h, d := w.host(a.Node), a.Job
	w.nextID++
	r := &run{Attempt: health.Attempt{
		ID: job.AttemptID(fmt.Sprint(w.nextID)), Job: d.Job, Node: a.Node, Arm: d.Arm, Image: d.Image, Traits: d.Traits, Purpose: a.Purpose, Started: w.clock(),
	}}
	if d.Job > 0 {
		r.job = w.jobs[d.Job-1]
	}
	if a.Purpose == job.Work {
		job.Start.Apply(&r.job.state)
		w.queue = slices.DeleteFunc(w.queue, func(q *job.Demand) bool { return q == d })
	}
	r.ends = w.now + w.decide(h, r)
	h.running, h.Running = r, &node.Running{Job: d.Job, Purpose: a.Purpose, Arm: d.Arm, Image: d.Image}
}

// decide settles how an attempt will go, and returns how long it will take.
func (w *world) decide(h *host, r *run) time.Duration {
	length, armFault := referenceTime, 0.0
	if r.job != nil {
		length, armFault = w.between(54*time.Minute, 66*time.Minute), w.armChance(r.job)
	}
	share := length.Hours()
	if r.job != nil {
		share = 1
	}
	midway := time.Duration(share * float64(w.between(5*time.Minute, 50*time.Minute)))
	faulty := h.bad && w.now >= faultStart && (w.repaired == 0 || w.now < w.repaired) && (w.badTrait == "" || r.Traits.Has(w.badTrait))
	isWork := when(r.Purpose == job.Work)
	r.Class, r.Action = "unknown", job.Score // the hardest case: no log says whose fault it is
	switch {
	case w.outage && w.now >= 24*time.Hour && w.now < 26*time.Hour:
		return 2 * time.Minute
	case armFault == 1:
		w.figures.BadWorkAttempts += isWork
		return w.between(3*time.Minute, 10*time.Minute)
	case faulty && w.rng.Float64() < w.badShare:
		w.figures.LostAttempts += isWork
		w.figures.FailedProbes += (1 - isWork) * when(!h.excluded)
		if w.blackHole {
			return 20 * time.Second
		}
		return midway
	case w.rng.Float64() < armFault, w.rng.Float64() < w.chance*share:
		return midway
	}
	r.Passed, r.Class, r.Action, r.Throughput = true, "", "", 1
	if w.slowBy > 0 {
		r.Throughput = (1 + 0.03*w.rng.NormFloat64()) * (1 - w.slowBy*when(faulty))
		w.figures.LostAttempts += isWork * when(faulty)
	}
	return length
}

func (w *world) armChance(j *simJob) float64 {
	if w.armFault == nil {
		return 0
	}
	return w.armFault(j.arm, j.Traits)
}

func (w *world) finish(h *host) {
	r := h.running
	h.running, h.Running, r.Ended = nil, nil, w.clock()
	history := w.pool.History[h.Name]
	history = append(history, r.Attempt)
	w.pool.History[h.Name] = history[max(len(history)-health.Window, 0):]
	w.busy += r.Ended.Sub(r.Started)
	if r.Purpose != job.Work {
		w.probeTime += r.Ended.Sub(r.Started)
		return
	}
	h.strikes++
	if r.Passed {
		h.strikes = 0
		job.Succeed.Apply(&r.job.state)
		w.passed[r.Arm] = true
		w.passed[r.Image] = true
		w.pool.Proven = slices.Insert(slices.DeleteFunc(w.pool.Proven, func(d *job.Demand) bool { return slices.Equal(d.Traits, r.Traits) }), 0, r.job.Demand)
		return
	}
	r.job.attempts = append(r.job.attempts, job.Attempt{ID: r.ID, Node: r.Node, State: job.AttemptFailed, Failure: &job.Failure{Finding: job.Finding{Action: r.Action}}})
	w.settle(r.job)
}

// settle requeues a job that has attempts left, ahead of those not yet tried.
func (w *world) settle(j *simJob) {
	j.FailedOn = (&job.Job{Attempts: j.attempts}).Demand().FailedOn
	if job.Settle(j.attempts).Apply(&j.state) && j.state == job.Queued {
		w.queue = slices.Insert(w.queue, 0, j.Demand)
	}
}

func (w *world) tally() {
	for _, j := range w.jobs {
		w.figures.GoodJobsLost += when(j.state != job.Succeeded && w.armChance(j) < 1)
	}
	for _, h := range w.hosts {
		w.figures.FalseExclusions += when(h.excluded && !h.bad)
		if h.bad {
			w.figures.Caught += when(h.excluded) / float64(w.badNodes)
			w.figures.ScopedToOffload += when(slices.Equal(h.Scope, job.Traits{job.KVOffload})) / float64(w.badNodes)
		}
	}
	w.figures.ProbeShare = float64(w.probeTime) / float64(w.busy)
}
