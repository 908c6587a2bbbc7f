package sweepfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/yamlfile"
)

// What a load has where it says nothing. The lengths fit the smallest context that engines default to.
const (
	defaultISL = 1024
	defaultOSL = 256
)

const (
	maxTokens = 10_000_000
	maxConc   = 1_000_000
	// minLevel and maxLevel bound a rate or a speed.
	minLevel = 0.0001
	maxLevel = 1_000_000
)

func (l *Load) check(problems *yamlfile.Problems) {
	checkValues(problems, l.At("isl"), "isl", l.ISL, 1, maxTokens)
	checkValues(problems, l.At("osl"), "osl", l.OSL, 1, maxTokens)
	checkValues(problems, l.At("conc"), "conc", l.Conc, 1, maxConc)
	checkValues(problems, l.At("rate"), "rate", l.Rate, minLevel, maxLevel)
	checkValues(problems, l.At("speed"), "speed", l.Speed, minLevel, maxLevel)
	checkReference(problems, &l.Source, "workload", l.Workload)
	checkGoodput(problems, l.At("goodput"), l.Goodput)
	if l.Has("requests") && l.Requests < 1 {
		problems.Addf(l.At("requests"), "requests is at least 1")
	}

	if min(len(l.Conc), 1)+min(len(l.Rate), 1)+min(len(l.Speed), 1) > 1 {
		problems.Addf(l.Pos, "a load has one of conc, rate and speed; to run several, make a load of each")
	}
	if l.Workload != "" && l.ISL != nil {
		problems.Addf(l.At("isl"), "isl is for made-up prompts, and a workload has its own")
	}
	if l.Workload == "" && l.Speed != nil {
		problems.Addf(l.At("speed"), "speed replays recorded times, so it needs a workload; without one, use rate")
	}
	arrivals := []string{string(job.Poisson), string(job.Constant), string(job.Bursty)}
	switch {
	case l.Arrival == "":
	case !slices.Contains(arrivals, l.Arrival):
		problems.Addf(l.At("arrival"), "arrival is poisson, constant or bursty%s", yamlfile.Suggest(l.Arrival, arrivals))
	case l.Rate == nil:
		problems.Addf(l.At("arrival"), "arrival spreads the requests of a rate, and the load has none")
	}
}

func checkValues[T int | float64](problems *yamlfile.Problems, pos yamlfile.Pos, name string, values []T, low, high T) {
	listed := map[T]bool{}
	for _, value := range values {
		if value < low || value > high {
			problems.Addf(pos, "%s is from %v to %d, not %v", name, low, int(high), value)
		}
		if listed[value] {
			problems.Addf(pos, "%s lists %v twice; to run a point again, use repeat", name, value)
		}
		listed[value] = true
	}
}

func checkGoodput(problems *yamlfile.Problems, pos yamlfile.Pos, text string) {
	if _, err := job.ParseLimits(text); text != "" && err != nil {
		problems.Addf(pos, "goodput: %v", err)
	}
}

// fillIn gives the load what it leaves open, and says what that is.
func (l *Load) fillIn() (chosen string) {
	var parts []string
	if l.Workload == "" && l.ISL == nil {
		l.ISL = list[int]{defaultISL}
		parts = append(parts, fmt.Sprintf("prompts of %d tokens (isl)", defaultISL))
	}
	if l.Workload == "" && l.OSL == nil {
		l.OSL = list[int]{defaultOSL}
		parts = append(parts, fmt.Sprintf("replies of %d tokens (osl)", defaultOSL))
	}
	if l.Conc == nil && l.Rate == nil && l.Speed == nil {
		l.Conc = list[int]{1, 8, 32}
		parts = append(parts, "1, 8 and 32 requests at once (conc)")
	}
	return strings.Join(parts, ", ")
}

// size is how many points the load has.
func (l *Load) size() int {
	return max(len(l.ISL), 1) * max(len(l.OSL), 1) * (len(l.Conc) + len(l.Rate) + len(l.Speed))
}

// points returns the load at each of its lengths and levels, without a server.
func (l *Load) points() (points []job.Point) {
	point := job.Point{Scenario: job.FixedSeqLen, Workload: l.Workload, Requests: l.Requests, Duration: int(l.Duration)}
	if l.Workload != "" {
		point.Scenario = job.OwnTraffic
	}
	if l.Goodput != "" {
		limits, _ := job.ParseLimits(l.Goodput) // check has read it
		point.Goodput = limits.String()
	}
	if l.Rate != nil {
		point.Arrival = cmp.Or(job.Arrival(l.Arrival), job.Poisson)
	}
	for _, point.ISL = range orZero(l.ISL) {
		for _, point.OSL = range orZero(l.OSL) {
			for _, point.Conc = range orZero(l.Conc) {
				for _, point.Rate = range orZero(l.Rate) {
					for _, point.Speed = range orZero(l.Speed) {
						points = append(points, point)
					}
				}
			}
		}
	}
	return points
}

func orZero[T any](values list[T]) list[T] {
	if values == nil {
		return make(list[T], 1)
	}
	return values
}
