package job

import "strconv"

// An Arrival is how the requests of a set rate are spread over time.
type Arrival string

// The kinds of arrival.
const (
	Poisson  Arrival = "poisson"
	Constant Arrival = "constant"
	Bursty   Arrival = "bursty" // gaps follow a gamma distribution that is far more uneven than Poisson's
)

// A LevelKind is a rule for when requests arrive. Its text is the name of its flag.
type LevelKind string

// The rules.
const (
	AtOnce    LevelKind = "conc"  // so many at once: a closed loop
	PerSecond LevelKind = "rate"  // so many a second: an open loop
	Recorded  LevelKind = "speed" // at a workload's recorded times: an open loop too
)

// A Level is how hard a load presses. The points of an arm differ only in its Value.
type Level struct {
	Kind  LevelKind
	Value float64
}

// String names the level, as in "conc 8" or "rate 2.5".
func (l Level) String() string {
	return string(l.Kind) + " " + strconv.FormatFloat(l.Value, 'f', -1, 64)
}

// Level returns how hard the point's load presses.
func (p Point) Level() Level {
	switch {
	case p.Speed > 0:
		return Level{Recorded, p.Speed}
	case p.Rate > 0:
		return Level{PerSecond, p.Rate}
	}
	return Level{AtOnce, float64(p.Conc)}
}

// At returns the point at another level of its own kind.
func (p Point) At(value float64) Point {
	switch p.Level().Kind {
	case Recorded:
		p.Speed = value
	case PerSecond:
		p.Rate = value
	default:
		p.Conc = int(value)
	}
	return p
}
