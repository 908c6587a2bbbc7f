package submission

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// An expansion is what a request's files select.
type expansion struct {
	rows     []inferencex.Row
	changes  []inferencex.Change // the changelog's new entries
	warnings yamlfile.Problems
	// unread are the selected configs that SkipUnsupported leaves out, since they give no rows.
	unread []unreadConfig
}

type unreadConfig struct {
	key    string
	reason yamlfile.Problem
}

// skip notes a config that gives no rows. A changelog can select one twice.
func (e *expansion) skip(key string, reasons yamlfile.Problems) {
	unread := unreadConfig{key: key, reason: reasons[0]}
	unread.reason.Message = fmt.Sprintf("%.255s: %s", key, unread.reason.Message)
	if !slices.Contains(e.unread, unread) {
		e.unread = append(e.unread, unread)
	}
}

// skipped says why each of the unread configs is left out.
func (e *expansion) skipped() (reasons yamlfile.Problems) {
	for _, config := range e.unread {
		reasons = append(reasons, config.reason)
	}
	return reasons
}

// Expand returns the selected rows, and warnings about the files.
func (req *Draft) Expand() ([]inferencex.Row, yamlfile.Problems, error) {
	selected, err := req.expand()
	return selected.rows, append(selected.warnings, selected.skipped()...), err
}

// expand returns the warnings that it has found even with an error, since they may explain it.
func (req *Draft) expand() (expansion, error) {
	if err := req.openSweepFile(); err != nil {
		return expansion{}, err
	}
	if req.sweep != nil {
		return req.expandSweepFile()
	}
	var selected expansion
	expand := req.expandMasters
	if req.Rows != nil {
		expand = req.readRows
	}
	err := expand(&selected)
	if err == nil && req.Ranking != nil {
		err = inferencex.Rank(*req.Ranking, selected.rows)
	}
	return selected, err
}

func (req *Draft) loadCatalog(masters []yamlfile.File) (*inferencex.Catalog, error) {
	catalog, err := inferencex.Load(masters, req.Runners)
	if err == nil && req.Checkout != nil {
		catalog.Checkout = req.Checkout
	}
	return catalog, err
}

func (req *Draft) expandMasters(selected *expansion) error {
	catalog, err := req.loadCatalog(req.Masters)
	if err != nil {
		return err
	}
	selected.warnings = catalog.Warnings
	if req.SkipUnsupported {
		catalog.Skip = selected.skip
	}
	if req.Changelog == nil {
		selected.rows, err = catalog.Expand(req.Selection)
	} else {
		err = req.expandChangelog(catalog, selected)
	}
	if err == nil {
		selected.warnings = append(selected.warnings, catalog.Review(selected.rows)...)
	}
	return err
}

// readRows takes the rows that InferenceX's own tools have selected. The master files only give them their names.
func (req *Draft) readRows(selected *expansion) error {
	if req.selectsPoints() || req.Changelog != nil || len(req.BaseMasters) > 0 {
		return yamlfile.Invalidf("--rows and --bound are selected already; " +
			"give the selection or the changelog to the generator or planner that prints them")
	}
	catalog, err := req.loadCatalog(req.Masters)
	if err != nil {
		selected.warnings.Notef("the rows get made-up config keys, since the master files cannot be read: %s", oneLine(err))
		if catalog, err = req.loadCatalog(nil); err != nil {
			return err
		}
	}
	if req.SkipUnsupported {
		catalog.Skip = selected.skip
	}
	rows, warnings, err := catalog.ReadRows(*req.Rows)
	selected.rows = rows
	selected.warnings.Merge(warnings)
	return err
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
		base, err = req.loadCatalog(req.BaseMasters)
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

// selectsPoints reports whether the request chooses among the points of configs.
func (req *Draft) selectsPoints() bool {
	selection := req.Selection
	if req.Search.SLO != nil { // these then bound the search
		selection.MinConc, selection.MaxConc = nil, nil
	}
	return !reflect.DeepEqual(selection, request.Selection{})
}
