package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/node"
	"gpusweep/internal/plan"
	"gpusweep/internal/store"
)

const (
	// tailBytes is how much of the end of a log a page shows.
	tailBytes = 32 << 10
	// maxTailBytes is how far that may grow while the reader has scrolled up or selected something.
	maxTailBytes = 2 << 20
)

type attemptView struct {
	*job.Attempt
	// Host is set if the attempt is lost.
	Host       *node.Profile
	Plan       *plan.Plan
	StageTimes []job.StageTime
	// Results has one result, or one for each load of a shared server.
	Results   []job.Result
	Timelines []timeline
	Excerpt   []logLine
	Files     []job.StoredFile
	// Commands are as they ran, and Planned as the plan has them.
	Commands, Planned string
	Tail              *logTail
}

type logLine struct {
	Text     string
	Deciding bool
}

// A logTail is a file from some offset on.
type logTail struct {
	File, Text string
	From       int64
}

// Latest is the last of the attempt's results, or nil.
func (v *attemptView) Latest() *job.Result {
	if len(v.Results) == 0 {
		return nil
	}
	return &v.Results[len(v.Results)-1]
}

func (s *site) attempt(ctx context.Context, r *http.Request) (*attemptView, error) {
	attempt, err := s.store.Attempt(ctx, job.AttemptID(r.PathValue("id")))
	if err != nil {
		return nil, err
	}
	v := &attemptView{
		Attempt:    attempt,
		StageTimes: job.TimingOf(*attempt).Stages,
		Excerpt:    excerptOf(attempt.Failure),
	}
	if attempt.State == job.AttemptLost {
		v.Host, err = s.store.Profile(ctx, attempt.Node)
		if err != nil {
			return nil, err
		}
	}
	v.Plan, err = s.store.Plan(ctx, v.ID)
	if err != nil {
		return nil, err
	}
	v.Results, err = s.resultsOfAttempt(ctx, attempt)
	if err != nil {
		return nil, err
	}
	v.Files, err = s.store.Files(ctx, v.ID)
	if err != nil {
		return nil, err
	}
	v.Timelines, err = s.timelines(ctx, attempt, v.Files)
	if err != nil {
		return nil, err
	}
	err = s.addCommands(ctx, v)
	if err != nil {
		return nil, err
	}
	v.Tail, err = s.tail(ctx, r, v.ID, v.Files)
	return v, err
}

func excerptOf(failure *job.Failure) []logLine {
	if failure == nil {
		return nil
	}
	var lines []logLine
	for line := range strings.Lines(failure.Excerpt) {
		deciding := failure.Evidence != "" && strings.Contains(line, failure.Evidence)
		lines = append(lines, logLine{Text: line, Deciding: deciding})
	}
	return lines
}

// resultsOfAttempt returns what an attempt measured, without the copies that later sweeps reuse.
func (s *site) resultsOfAttempt(ctx context.Context, a *job.Attempt) ([]job.Result, error) {
	jobs, err := s.store.JobsOfAttempt(ctx, a.ID)
	if err != nil {
		return nil, err
	}
	var own []job.Result
	for _, id := range jobs {
		found, err := s.store.Results(ctx, store.ResultFilter{JobFilter: store.JobFilter{Job: id}, All: true}, store.Page{})
		if err != nil {
			return nil, err
		}
		own = append(own, slices.DeleteFunc(found, func(r job.Result) bool { return r.Attempt != a.ID })...)
	}
	return own, nil
}

// tail returns the end of the file that a request names, or else of the server's log or the runner's, or nil.
// The parameter log_from keeps its start in place, so that the text does not move under the reader.
func (s *site) tail(ctx context.Context, r *http.Request, id job.AttemptID, files []job.StoredFile) (*logTail, error) {
	file, found := fileNamed(files, cmp.Or(r.FormValue("file"), journal.ServerLog))
	if !found {
		file, found = fileNamed(files, journal.RunnerLog)
	}
	if !found {
		return nil, nil
	}
	from := max(file.Size-tailBytes, 0)
	pinned, err := strconv.ParseInt(r.FormValue("log_from"), 10, 64)
	if err == nil {
		from = min(from, max(pinned, file.Size-maxTailBytes, 0))
	}
	var text strings.Builder
	err = s.store.CopyFile(ctx, &text, id, file, from)
	if err != nil {
		return nil, err
	}
	return &logTail{File: file.Name, Text: strings.ToValidUTF8(text.String(), "\uFFFD"), From: from}, nil
}

func fileNamed(files []job.StoredFile, name string) (job.StoredFile, bool) {
	for _, file := range files {
		if file.Name == name {
			return file, true
		}
	}
	return job.StoredFile{}, false
}
