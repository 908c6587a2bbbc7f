package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpusweep/internal/access"
	"gpusweep/internal/agent"
	"gpusweep/internal/agent/slurm"
	"gpusweep/internal/api"
	"gpusweep/internal/cli"
	"gpusweep/internal/node"
)

func slurmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "slurm",
		Short:   "On a login node, submit pilot agents while their pool has work",
		Example: "  agent slurm --site b300-nv.yaml",
		Args:    cobra.NoArgs,
	}
	var cfg agent.Config
	var pilot agent.Pilot
	l, interval := slurm.Launcher{Time: 8 * time.Hour}, 10*time.Second
	f, host, readServer := cmd.Flags(), hostFlags(cmd.Flags()), cli.ServerFlags(cmd.Flags())
	nodeFlags(f, &cfg, &pilot)
	partition, account := f.String("partition", "", "the pilots' partition"), f.String("account", "", "the account to charge")
	f.StringArrayVar(&l.Args, "sbatch-arg", nil, "a further argument for sbatch, as in --sbatch-arg=--mem=0")
	f.Var((*cli.Duration)(&l.Time), "time", "each pilot's time limit")
	f.IntVar(&l.MaxPilots, "max-pilots", 4, "how many hosts to hold or wait for")
	f.Var((*cli.Duration)(&interval), "interval", "how often to look at the queues")
	f.StringVar(&l.CredentialsDir, "credentials-dir", "", "for an external NATS, a directory with each host's password as HOST.token")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := node.CheckLabels(cfg.Labels); err != nil {
			return cli.Usagef("%w", err)
		}
		if l.MaxPilots < 1 || l.Time < pilot.Overhead+2*time.Minute {
			return cli.Usagef("--max-pilots must be at least 1, and --time must leave some minutes after --overhead")
		}
		if cfg.Host, err = host(); err != nil {
			return err
		}
		server, err := readServer()
		if err != nil {
			return err
		}
		if l.Client, err = api.NewClient(api.ClientConfig(server)); err != nil {
			return err
		}
		for option, value := range map[string]string{"--partition=": *partition, "--account=": *account} {
			if value != "" {
				l.Args = slices.Insert(l.Args, 0, option+value)
			}
		}
		if cfg.GPUs > 0 {
			l.Args = slices.Insert(l.Args, 0, fmt.Sprint("--gres=gpu:", cfg.GPUs))
		}
		l.Labels, l.Overhead, l.Dir = cfg.Labels, pilot.Overhead, filepath.Join(cfg.WorkDir, "pilots")
		site := filepath.Join(l.Dir, "site.json")
		if err := errors.Join(os.MkdirAll(l.Dir, 0o700), writePilotSite(f, site)); err != nil {
			return err
		}
		// Slurm gives a job the environment that it was submitted from, and the launcher's token is not a pilot's.
		for _, entry := range os.Environ() {
			if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "GPUSWEEP_") {
				os.Unsetenv(name)
			}
		}
		l.Command = []string{cfg.Executable, "run", "--pilot", "--site", site}
		return l.Run(cmd.Context(), interval)
	}
	return cmd
}

// writePilotSite passes on the settings that run has too, in a file, since a command line is public.
func writePilotSite(f *pflag.FlagSet, path string) error {
	settings, run := map[string][]string{}, runCommand().Flags()
	f.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed || run.Lookup(flag.Name) == nil || flag.Name == "site" || flag.Name == "token-file" {
			return
		}
		settings[flag.Name] = []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			settings[flag.Name] = list.GetSlice()
		}
	})
	text, _ := json.Marshal(settings) // only strings
	return access.WriteSecret(path, string(text))
}
