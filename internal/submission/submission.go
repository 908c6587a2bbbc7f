// Package submission turns what a user submits into jobs, and a job of a
// submission into its plan. It needs no database, so the CLI can run it offline
// and gets the same answers as the server.
package submission

import (
	"gpusweep/internal/inferencex/repo"
	"gpusweep/internal/request"
	"gpusweep/internal/sweepfile"
	"gpusweep/internal/tree"
	"gpusweep/internal/yamlfile"
)

// A Draft is a request that is being turned into jobs, with the checkouts that its files are read from.
type Draft struct {
	request.Request
	// Checkout is the request's opened Tree, if it has one.
	Checkout *tree.Tree
	// SrtSlurm is the submitter's clone of srt-slurm. The orchestrator has only the request's Copies of it.
	SrtSlurm repo.Checkout

	// scripts are those that the checkout has for the selected points.
	scripts request.Scripts
	// sweep is the opened SweepFile, and poolWarnings are ChoosePool's about it.
	sweep        *sweepfile.Sweep
	poolWarnings yamlfile.Problems
}
