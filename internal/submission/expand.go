package submission

import (
	"cmp"
	"slices"
	"strings"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/yamlfile"
)

// An expansion is what a request's files select.
type expansion struct {
	rows     []inferencex.Row
	changes  []inferencex.Change // the changelog's new entries
	warnings yamlfile.Problems
}

// Expand returns the selected rows, and warnings about the files.
func (req *Draft) Expand() ([]inferencex.Row, yamlfile.Problems, error) {
	selected, err := req.expand()
	return selected.rows, selected.warnings, err
}

// expand returns the warnings that it has found even with an error, since they may explain it.
func (req *Draft) expand() (expansion, error) {
	if err := req.openSweepFile(); err != nil {
		return expansion{}, err
	}
	if req.sweep != nil {
		return req.expandSweepFile()
	}
	catalog, err := inferencex.Load(req.Masters, req.Runners)
	if err != nil {
		return expansion{}, err
	}
	selected := expansion{warnings: catalog.Warnings}
	if req.Changelog == nil {
		selected.rows, err = catalog.Expand(req.Selection)
	} else {
		err = req.expandChangelog(catalog, &selected)
	}
	if err != nil {
		return selected, err
	}
	selected.warnings = append(selected.warnings, catalog.CheckRunners(selected.rows)...)
	if req.Ranking != nil {
		err = inferencex.Rank(*req.Ranking, selected.rows)
	}
	return selected, err
}

func (req *Draft) expandChangelog(catalog *inferencex.Catalog, selected *expansion) error {
	if len(req.Selection.ConfigKeys) > 0 {
		return yamlfile.Invalidf("the changelog names the configs, so config-keys cannot")
	}
	changes, warnings, err := req.newChanges()
	if err != nil {
		return err
	}
	selected.changes = changes
	selected.warnings = append(selected.warnings, warnings...)
	// Only an append-only entry is compared with the earlier master files.
	var base *inferencex.Catalog
	appends := slices.ContainsFunc(changes, func(c inferencex.Change) bool { return c.AppendOnly })
	if appends && len(req.BaseMasters) > 0 {
		base, err = inferencex.Load(req.BaseMasters, req.Runners)
		if err != nil {
			return err
		}
	}
	selected.rows, err = catalog.ExpandChanges(changes, req.Selection, base)
	return err
}

// newChanges returns the changelog's new entries. A pull request's checkout runs
// as it is, so faults in the layout of its changelog are only warnings.
func (req *Draft) newChanges() ([]inferencex.Change, yamlfile.Problems, error) {
	if req.Checkout != nil {
		return inferencex.AddedAnywhere(*req.Changelog)
	}
	changes, err := inferencex.Added(*req.Changelog)
	return changes, nil, err
}

// describe takes the description and the link from the changelog's new entries, unless they are given.
func (req *Draft) describe(changes []inferencex.Change) {
	if req.Changelog == nil {
		return
	}
	req.Link = cmp.Or(req.Link, req.Changelog.PullRequest)
	var descriptions []string
	for _, change := range changes {
		descriptions = append(descriptions, change.Description...)
		// An entry's link ends in XXX until its pull request has a number.
		if req.Link == "" && !strings.HasSuffix(change.Link, "XXX") {
			req.Link = change.Link
		}
	}
	req.Description = cmp.Or(req.Description, strings.Join(descriptions, " "))
}
