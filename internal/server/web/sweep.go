package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"gpusweep/internal/access"
	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/store"
)

type sweepView struct {
	sweepRow
	MayChange, MayRunAgain bool
	Timing                 *job.Timing
	Labels                 analysis.Labels
	// Search is set if the sweep asks a question.
	Search *api.Search

	Simulated  bool
	Charts     []chartGroup
	ChartPager pager

	// Versus is the sweep to compare with, as it was typed, and VersusError is why that cannot be done.
	Versus, VersusError string
	Comparison          *comparison
	ChangePager         pager

	Results     []job.Result
	ResultPager pager

	// JobState is the state that Listed is narrowed to, if any.
	JobState  job.State
	JobTabs   []tab
	Listed    []job.Job
	JobLevels analysis.LevelColumn
	JobPager  pager
}

// PollSeconds is how long the page waits between refreshes. Its charts and
// totals take all of the sweep, so a sweep of over 1,000 jobs is read less often.
func (v *sweepView) PollSeconds() int { return min(3*(1+v.Jobs.Total/1000), 60) }

func (v *sweepView) status() int {
	if v.VersusError != "" {
		return http.StatusNotFound
	}
	return http.StatusOK
}

// mayChange reports whether the API would let the caller cancel or retry a sweep's jobs.
func mayChange(ctx context.Context, sweep *job.Sweep) bool {
	own := access.May(ctx, access.Submitter) && sweep.Submitter == access.Name(ctx, "")
	return own || access.May(ctx, access.Operator)
}

func (s *site) sweep(ctx context.Context, r *http.Request) (*sweepView, error) {
	query := r.URL.Query()
	sweep, err := s.sweepNamed(ctx, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	rows, err := s.sweepRowsOf(ctx, []job.Sweep{*sweep})
	if err != nil {
		return nil, err
	}
	v := &sweepView{
		sweepRow:  rows[0],
		MayChange: mayChange(ctx, sweep),
		Versus:    strings.TrimSpace(query.Get("vs")),
	}
	v.Timing, err = s.control.Timing(ctx, sweep.ID)
	if err != nil {
		return nil, err
	}
	if sweep.Searches && v.Diagnosis == nil {
		v.Search, err = s.control.Search(ctx, sweep.ID)
		if err != nil {
			return nil, err
		}
	}
	own, err := s.resultsOfSweep(ctx, sweep.ID)
	if err != nil {
		return nil, err
	}
	earlier, err := s.addComparison(ctx, v, own, query)
	if err != nil {
		return nil, err
	}
	err = s.addJobs(ctx, v, query)
	if err != nil {
		return nil, err
	}
	v.addCharts(slices.Concat(own, earlier), query)
	v.Results, v.ResultPager = pageOf(own,
		paging{query: query, param: "results_from", noun: "Results", anchor: "results", size: pageRows})
	v.JobLevels = analysis.LevelColumnOf(v.Listed, func(j job.Job) job.Point { return j.Point })
	// An empty tab of jobs does not say whether the sweep is of a sweep file, which the form cannot start from.
	v.MayRunAgain = access.May(ctx, access.Submitter) && v.Diagnosis == nil &&
		len(v.Listed) > 0 && !analysis.IsNamedServer(v.Listed[0].Recipe)
	v.Labels = analysis.NewLabels(own, v.Listed, analysis.Shown{})
	return v, nil
}

func (s *site) sweepNamed(ctx context.Context, name string) (*job.Sweep, error) {
	var id job.SweepID
	if id.UnmarshalText([]byte(name)) != nil {
		return nil, store.NotFound("sweep " + name)
	}
	return s.store.Sweep(ctx, id)
}

// resultsOfSweep returns every accepted result of a sweep, in the order of the jobs.
func (s *site) resultsOfSweep(ctx context.Context, id job.SweepID) ([]job.Result, error) {
	found, err := s.store.AllHeadlines(ctx, store.ResultFilter{JobFilter: store.JobFilter{Sweep: id}})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(found, func(a, b job.Result) int { return cmp.Compare(a.Job, b.Job) })
	return found, nil
}

// addComparison compares the view's results with those of the sweep that was asked for, if any, and returns the latter.
func (s *site) addComparison(
	ctx context.Context, v *sweepView, own []job.Result, query url.Values,
) ([]job.Result, error) {
	if v.Versus == "" {
		return nil, nil
	}
	other, err := s.sweepNamed(ctx, v.Versus)
	if store.IsNotFound(err) {
		v.VersusError = err.Error()
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	earlier, err := s.resultsOfSweep(ctx, other.ID)
	if err != nil {
		return nil, err
	}
	v.Comparison = newComparison(SweepResults{*other, earlier}, SweepResults{v.Sweep, own})
	v.Comparison.Linked = true
	pages := paging{query: query, param: "changes_from", noun: "Points", anchor: "changes", size: pageRows}
	v.Comparison.Rows, v.ChangePager = pageOf(v.Comparison.Rows, pages)
	if other.ID == v.ID {
		return nil, nil // the charts have these already
	}
	return earlier, nil
}

func (v *sweepView) addCharts(results []job.Result, query url.Values) {
	pages := paging{query: query, param: "arms_from", noun: "Arms", anchor: "charts", size: maxSeries}
	v.Simulated = slices.ContainsFunc(results, func(r job.Result) bool { return r.Simulated })
	if v.Comparison != nil && len(v.Comparison.SideBySide) > 0 && pages.offset() == 0 {
		v.Charts = chartsSideBySide(results)
	} else {
		v.Charts = chartGroups(results, pages.offset())
	}
	mostArms := 0
	for _, group := range v.Charts {
		mostArms = max(mostArms, group.Arms)
	}
	v.ChartPager = pages.of(mostArms)
}

// A stateCount is how many of a sweep's jobs are in a state, or in any with "".
type stateCount struct {
	name  string
	state job.State
	jobs  int
}

func stateCountsOf(t job.Tally) []stateCount {
	return []stateCount{
		{"All", "", t.Total},
		{"Queued", job.Queued, t.Queued},
		{"Running", job.Running, t.Running},
		{"Succeeded", job.Succeeded, t.Succeeded},
		{"Failed", job.Failed, t.Failed},
		{"Cancelled", job.Cancelled, t.Cancelled},
		{"Skipped", job.Skipped, t.Skipped},
	}
}

// addJobs lists a page of the jobs in the state that was asked for. Its links keep the rest of the query.
func (s *site) addJobs(ctx context.Context, v *sweepView, query url.Values) error {
	counts := stateCountsOf(v.Jobs)
	chosen := counts[0]
	for _, c := range counts {
		if string(c.state) == query.Get("state") {
			chosen = c
		}
	}
	v.JobState = chosen.state
	fromStart := withParam(query, "jobs_from", "")
	for _, c := range counts {
		if c.jobs > 0 || c == chosen {
			v.JobTabs = append(v.JobTabs, tab{
				Name:    fmt.Sprintf("%s (%s)", c.name, humanize.Comma(int64(c.jobs))),
				Link:    "?" + withParam(fromStart, "state", string(c.state)).Encode() + "#jobs",
				Current: c == chosen,
			})
		}
	}

	pages := paging{query: query, param: "jobs_from", noun: "Jobs", anchor: "jobs", size: pageRows}
	v.JobPager = pages.of(chosen.jobs)
	filter := store.JobFilter{Sweep: v.ID, State: chosen.state}
	page, err := s.store.JobPage(ctx, filter, pages.offsetWithin(chosen.jobs), pageRows)
	if err != nil {
		return err
	}
	v.Listed, err = s.control.Jobs(ctx, filter, page)
	return err
}
