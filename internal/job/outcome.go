package job

// An Outcome is what some runs say to a question, such as whether a figure fell.
type Outcome string

// The outcomes.
const (
	Yes        Outcome = "yes"
	No         Outcome = "no"
	CannotTell Outcome = "cannot-tell" // the runs allow either answer, so it never passes a gate
)
