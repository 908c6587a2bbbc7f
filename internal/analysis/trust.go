package analysis

import (
	"slices"

	"gpusweep/internal/job"
)

var (
	// conditionMarks say that a result measured something else than the point in full. Each set of
	// them has a history of its own.
	conditionMarks = job.Marks{job.MarkSimulated, job.MarkShortened, job.MarkNoImage}
	// experimentMarks say that the point was not run as its config has it. Such a result is in the point's
	// history, and is held against the results that were.
	experimentMarks = job.Marks{job.MarkExperimental, job.MarkScriptChanged}
	// seriesMarks say how a result was made. The other marks are about one measurement alone.
	seriesMarks = slices.Concat(conditionMarks, experimentMarks)
)

// DidItsWork reports whether a summary's figures are of the work that was asked for.
// Those of other work can be far better than the true ones.
func DidItsWork(s *job.Summary) bool { return s.Work == nil || !s.Work.Differs }

// Reusable reports whether an earlier result can stand for a job whose launch hash it has.
func Reusable(r *job.Result, j *job.Job) bool {
	marks := r.Marks()
	switch {
	case marks.Has(job.MarkSimulated, job.MarkNoImage, job.MarkFlagged, job.MarkUnaccepted) || !DidItsWork(&r.Summary):
		return false
	case marks.Has(job.MarkSharedServer) && j.Server == "": // the job asks for a fresh server
		return false
	case r.Driver == job.DriverScript && r.Tree == "": // no hash covers the files of an agent's own checkout
		return false
	}
	return pointOfResult(r).anyConfig().anyVariant() == pointOfJob(j).anyConfig().anyVariant()
}
