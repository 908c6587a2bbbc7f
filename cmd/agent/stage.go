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

	"gpusweep/internal/agent"
	"gpusweep/internal/agent/host"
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
	readHost := hostFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		machine, err := readHost()
		if err != nil {
			return err
		}
		plans, err := readPlans(cmd.InOrStdin(), args[0])
		if err != nil {
			return err
		}
		return stageAll(cmd, machine, plans)
	}
	return cmd
}

// stageAll tries each input once, however many plans have it, and goes on after a failure.
func stageAll(cmd *cobra.Command, machine host.Host, plans []plan.Plan) error {
	var failures []error
	tried := map[job.Input]bool{}
	for _, p := range plans {
		inputs := slices.DeleteFunc(p.Inputs(), func(in job.Input) bool { return tried[in] })
		if len(inputs) == 0 || cmd.Context().Err() != nil {
			continue
		}
		for _, in := range inputs {
			tried[in] = true
		}
		if err := agent.Stage(cmd.Context(), machine, p, cmd.ErrOrStderr()); err != nil {
			failures = append(failures, err)
			continue
		}
		for _, in := range inputs {
			fmt.Fprintln(cmd.OutOrStdout(), "staged", in)
		}
	}
	return errors.Join(failures...)
}

// readPlans reads a list of plans, or one plan, from a file or for "-" from stdin.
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
	data = bytes.TrimSpace(data)
	if bytes.HasPrefix(data, []byte("{")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	err = json.Unmarshal(data, &plans)
	if err != nil || len(plans) == 0 || plans[0].Point.Image == "" {
		return nil, fmt.Errorf("%s is not the output of orchestrator plan --json", path)
	}
	return plans, nil
}
