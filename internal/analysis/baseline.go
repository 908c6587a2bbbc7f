package analysis

import (
	"gpusweep/internal/job"
)

// Trusted reports whether a result may win, set a baseline, skip another point or settle a question.
// One that is flagged or of other work may not.
func Trusted(r *job.Result) bool { return len(r.Warnings) == 0 && DidItsWork(&r.Summary) }
