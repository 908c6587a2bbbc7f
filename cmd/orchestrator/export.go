package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpusweep/internal/job"
	"gpusweep/internal/results"
)

// exportInferenceX writes every result that has a load, or none, and prints the paths.
func exportInferenceX(w io.Writer, all []job.Result, dir string, allowUnofficial bool) error {
	all = slices.DeleteFunc(all, func(r job.Result) bool { return r.Point.EvalOnly })
	if len(all) == 0 {
		return errors.New("there is no throughput result to export")
	}
	for _, r := range all {
		if reasons := results.Unofficial(&r); reasons != nil && !allowUnofficial {
			return fmt.Errorf("the result of %s is not an official one (%s); pass --allow-unofficial to export it anyway", r.Job, strings.Join(reasons, ", "))
		}
	}
	for _, r := range all {
		path, err := results.WriteInferenceX(dir, &r)
		if err != nil {
			return err
		}
		fmt.Fprintln(w, path)
	}
	return nil
}
