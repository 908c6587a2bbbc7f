// Package submission turns what a user submits into jobs, and a job of a
// submission into its plan. It does no I/O, so the CLI can run it offline and
// gets the same answers as the server.
package submission

import (
	"gpusweep/internal/inferencex"
	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/tree"
	"gpusweep/internal/yamlfile"
)

// A Request is a sweep as it is submitted.
type Request struct {
	Masters     []yamlfile.File       `json:"masters" minItems:"1" maxItems:"64" doc:"Master files, merged in order"`
	Runners     yamlfile.File         `json:"runners" doc:"The file of runner labels and their hardware"`
	Recipes     []yamlfile.File       `json:"recipes,omitempty" maxItems:"1000" doc:"Files that add to, or replace, those of the server's recipe library"`
	Selection   inferencex.Selection  `json:"selection,omitzero" doc:"Which of the master files' points to run; all unless set"`
	Changelog   *inferencex.Changelog `json:"changelog,omitempty" doc:"Narrows the selection to what its new entries ask for"`
	BaseMasters []yamlfile.File       `json:"base_masters,omitempty" maxItems:"64" doc:"The master files before the change, for append-only entries"`
	Ranking     *inferencex.Ranking   `json:"ranking,omitempty" doc:"Adds to each point's priority"`
	TreeFiles   map[string]string     `json:"tree_files,omitempty" doc:"For each file that is sent without content, by name, its path in the tree"`
	// Checkout is the opened Tree. Prepare needs it, and a stored sweep does not have it.
	Checkout *tree.Tree `json:"-"`
	// Copies and SrtSlurm supply the files that multi-node rows are read from. A stored sweep has only Copies.
	Copies   repo.Copies   `json:"copies,omitempty" maxItems:"5000" doc:"Files of srt-slurm that multi-node rows use; also those of InferenceX, if there is no tree"`
	SrtSlurm repo.Checkout `json:"-"`
	Options
	Link        string `json:"link,omitempty" maxLength:"500" doc:"Where the sweep comes from, such as a pull request"`
	Commit      string `json:"commit,omitempty" maxLength:"100" doc:"The commit that the configs are from"`
	Description string `json:"description,omitempty" maxLength:"2000" doc:"What the sweep is for"`
	Submitter   string `json:"submitter,omitempty" maxLength:"200" doc:"Who submits it; with authentication, the token's name is used instead"`
	Key         string `json:"idempotency_key,omitempty" maxLength:"200" doc:"Repeating a request with its key returns the first sweep"`
}
