package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"gpusweep/internal/job"
	"gpusweep/internal/plan"
)

func stageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "stage PLANS|-",
		Short:   "Fetch the images, weights, traces and wheels of some plans ahead of time",
		Example: "  orchestrator plan --config-files master.yaml --json | agent stage - --site site.yaml",
		Args:    cobra.ExactArgs(1),
	}
	host := hostFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		h, err := host()
		if err != nil {
			return err
		}
		plans, err := readPlans(cmd.InOrStdin(), args[0])
		done := map[job.Input]bool{}
		for _, p := range plans {
			inputs := slices.DeleteFunc(p.Inputs(), func(in job.Input) bool { return done[in] })
			if len(inputs) == 0 || cmd.Context().Err() != nil {
				continue
			}
			stageErr := h.Stage(cmd.Context(), p, cmd.ErrOrStderr())
			err = errors.Join(err, stageErr)
			for _, in := range inputs {
				if done[in] = true; stageErr == nil {
					fmt.Fprintln(cmd.OutOrStdout(), "staged", in)
				}
			}
		}
		return err
	}
	return cmd
}

// readPlans reads a list of them, or one.
func readPlans(stdin io.Reader, path string) (plans []plan.Plan, err error) {
	var data []byte
	if path == "-" {
		data, err = io.ReadAll(stdin)
	} else {
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, err
	}
	if data = bytes.TrimSpace(data); bytes.HasPrefix(data, []byte("{")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	if json.Unmarshal(data, &plans) != nil || len(plans) == 0 || plans[0].Point.Image == "" {
		return nil, fmt.Errorf("%s is not the output of orchestrator plan --json", path)
	}
	return plans, nil
}
