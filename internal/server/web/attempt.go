package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/plan"
	"gpusweep/internal/store"
)

// tailBytes is how much of the end of a log a page shows.
const tailBytes = 32 << 10

func (s *site) job(ctx context.Context, r *http.Request) (*job.Job, error) {
	var id job.ID
	if id.UnmarshalText([]byte(r.PathValue("id"))) != nil {
		return nil, store.NotFound("job " + r.PathValue("id"))
	}
	return s.control.Job(ctx, id)
}

type attemptView struct {
	*job.Attempt
	Plan       *plan.Plan
	StageTimes []job.StageTime
	Result     *job.Result
	Timelines  []timeline
	Excerpt    []logLine
	Files      []api.StoredFile
	File, Tail string
}

type logLine struct {
	Text     string
	Deciding bool
}

func (s *site) attempt(ctx context.Context, r *http.Request) (_ *attemptView, err error) {
	v := new(attemptView)
	if v.Attempt, err = s.store.Attempt(ctx, job.AttemptID(r.PathValue("id"))); err != nil {
		return nil, err
	}
	v.StageTimes = job.TimingOf(job.Tally{}, *v.Attempt).Stages
	if f := v.Failure; f != nil {
		for line := range strings.Lines(f.Excerpt) {
			v.Excerpt = append(v.Excerpt, logLine{line, f.Evidence != "" && strings.Contains(line, f.Evidence)})
		}
	}
	if v.Plan, err = s.store.Plan(ctx, v.ID); err != nil {
		return nil, err
	}
	if v.Files, err = s.store.Files(ctx, v.ID); err != nil {
		return nil, err
	}
	if v.Timelines, err = s.timelines(ctx, v.ID, v.Files); err != nil {
		return nil, err
	}
	results, err := s.store.Results(ctx, store.ResultFilter{JobFilter: store.JobFilter{Job: v.Job}, All: true}, store.Page{})
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(results, func(r job.Result) bool { return r.Attempt == v.ID }); i >= 0 {
		v.Result = &results[i]
	}
	for _, name := range []string{cmp.Or(r.FormValue("file"), journal.ServerLog), journal.RunnerLog} {
		if i := slices.IndexFunc(v.Files, func(f api.StoredFile) bool { return f.Name == name }); i >= 0 {
			var tail strings.Builder
			err := s.store.CopyFile(ctx, &tail, v.ID, v.Files[i], max(v.Files[i].Size-tailBytes, 0))
			v.File, v.Tail = name, strings.ToValidUTF8(tail.String(), "\uFFFD")
			return v, err
		}
	}
	return v, nil
}
