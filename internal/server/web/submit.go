package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"gpusweep/configs"
	"gpusweep/internal/access"
	"gpusweep/internal/analysis"
	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/request"
	"gpusweep/internal/store"
	"gpusweep/internal/submission"
	"gpusweep/internal/tree"
	"gpusweep/internal/yamlfile"
)

// maxSubmitForm is the API's limit on a submission.
const maxSubmitForm = 16 << 20

// A submitView is the form and, once that has been checked, what it would run.
//
// Checking queues nothing. The page holds the checked request, and its Queue button
// sends that to the API, which authorises and audits it as it does any other.
type submitView struct {
	Form submitForm
	// Earlier is the sweep that is being run again, if any.
	Earlier *earlierSweep

	Problems, Warnings yamlfile.Problems
	Preview            *api.Preview
	Arms               []plannedArm
	MoreArms           int
	Levels             analysis.LevelColumn
	// Request is the JSON that the Queue button sends.
	Request string
}

func (v *submitView) status() int {
	if len(v.Problems) > 0 {
		return http.StatusUnprocessableEntity
	}
	return http.StatusOK
}

// An earlierSweep is what a new submission starts from.
type earlierSweep struct {
	*job.Sweep
	request request.Request
	// Kept names the request's settings that the form has no field for.
	Kept []string
	// Recipes names the sweep's recipe files that today's library does not have, or has changed.
	Recipes []string
}

// A plannedArm is the points of a preview that differ only in their level.
type plannedArm struct {
	Config, Label, Runner, Recipe string
	Levels                        []string
	Reused                        int
}

// newSubmission shows an empty form or, with the parameter "from", one that is filled in from a sweep.
func (s *site) newSubmission(ctx context.Context, r *http.Request) (*submitView, error) {
	v, base, err := s.newSubmitView(ctx, r)
	if err != nil {
		return nil, err
	}
	v.Form = formOf(&base)
	return v, nil
}

// checkSubmission lints the form, and says what it would run.
func (s *site) checkSubmission(ctx context.Context, r *http.Request) (*submitView, error) {
	v, req, err := s.newSubmitView(ctx, r)
	if err != nil {
		return nil, err
	}
	v.Form, err = readSubmitForm(r)
	if err != nil {
		return nil, err
	}
	v.Problems = v.Form.applyTo(&req)
	if len(v.Problems) > 0 {
		return v, nil
	}

	req.Key = cmp.Or(req.Key, rand.Text()) // so that a second click on Queue finds the first one's sweep
	encoded, err := json.Marshal(req)
	if err != nil {
		return nil, fmt.Errorf("encoding the request: %w", err)
	}
	v.Preview, err = s.control.Preview(ctx, req)
	if isRefusal(err) {
		v.Problems = yamlfile.ProblemsOf(err)
		v.Warnings = submission.WarningsOf(err)
		return v, nil
	}
	if err != nil {
		return nil, err
	}
	v.Levels = analysis.LevelColumnOf(v.Preview.Points, func(p api.PlannedPoint) job.Point { return p.Point })
	arms := plannedArmsOf(v.Preview.Points, v.Levels)
	v.Arms = arms[:min(len(arms), pageRows)]
	v.MoreArms = len(arms) - len(v.Arms)
	v.Warnings = v.Preview.Warnings
	v.Request = string(encoded)
	return v, nil
}

// isRefusal tells a fault of the request from one of the orchestrator.
func isRefusal(err error) bool {
	_, hasProblems := errors.AsType[yamlfile.Problems](err)
	_, invalidTree := errors.AsType[tree.InvalidError](err)
	return hasProblems || invalidTree || store.IsConflict(err)
}

// newSubmitView checks the caller's role, and returns the request that the form starts from.
func (s *site) newSubmitView(ctx context.Context, r *http.Request) (*submitView, request.Request, error) {
	var none request.Request
	if !access.May(ctx, access.Submitter) {
		return nil, none, access.Denied(fmt.Sprintf("submitting needs the role submitter, and you have %s", access.Caller(ctx).Role))
	}
	from := r.URL.Query().Get("from")
	if from == "" {
		req, err := emptyRequest()
		return &submitView{}, req, err
	}
	earlier, err := s.earlierSweep(ctx, from)
	if err != nil {
		return nil, none, err
	}
	return &submitView{Earlier: earlier}, earlier.request, nil
}

// emptyRequest has a master file to fill in, and the built-in runners.
func emptyRequest() (request.Request, error) {
	runners, err := configs.FS.ReadFile("runners.yaml")
	if err != nil {
		return request.Request{}, fmt.Errorf("reading the built-in runners: %w", err)
	}
	return request.Request{
		Masters: []yamlfile.File{{Name: pastedName}},
		Runners: yamlfile.New("runners.yaml", runners),
	}, nil
}

func (s *site) earlierSweep(ctx context.Context, name string) (*earlierSweep, error) {
	sweep, err := s.sweepNamed(ctx, name)
	if err != nil {
		return nil, err
	}
	req, err := s.store.Request(ctx, sweep.ID)
	if err != nil {
		return nil, err
	}
	if req.SweepFile != nil {
		// The stored request lacks the options that went into its loads, so the form would run something else.
		return nil, store.Conflict(name + " is of a sweep file or a command; to run it again, submit that again")
	}
	library, err := s.control.Recipes()
	if err != nil {
		return nil, fmt.Errorf("reading the recipe library: %w", err)
	}
	req.Recipes = slices.DeleteFunc(req.Recipes, func(f yamlfile.File) bool { return slices.Contains(library, f) })

	// These describe the earlier submission.
	req.Key = ""
	req.Submitter = ""
	req.Link = ""
	req.Commit = ""

	earlier := &earlierSweep{Sweep: sweep, request: req.Request}
	for _, file := range req.Recipes {
		earlier.Recipes = append(earlier.Recipes, file.Name)
	}
	earlier.Kept, err = settingsWithoutFields(req.Request)
	return earlier, err
}

func plannedArmsOf(points []api.PlannedPoint, levels analysis.LevelColumn) []plannedArm {
	type key struct{ config, label, runner, recipe string }
	var arms []plannedArm
	places := map[key]int{}
	for _, p := range points {
		k := key{config: p.Config, label: analysis.ArmName(p.Point, p.Variant), runner: p.Point.Runner, recipe: p.Recipe}
		if _, seen := places[k]; !seen {
			places[k] = len(arms)
			arms = append(arms, plannedArm{Config: k.config, Label: k.label, Runner: k.runner, Recipe: k.recipe})
		}
		planned := &arms[places[k]]
		planned.Levels = append(planned.Levels, levels.Cell(p.Point))
		if p.Reuses != nil {
			planned.Reused++
		}
	}
	return arms
}
