// Command simfleet stands in for a GPU fleet: the programs on its hosts, its
// traces and its faults. Linked under a program's name, it acts as that program.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"gpusweep/internal/cli"
	"gpusweep/internal/job"
	"gpusweep/internal/load/trace"
	"gpusweep/internal/node"
	"gpusweep/internal/process"
	"gpusweep/internal/sim"
	"gpusweep/internal/sim/image"
	"gpusweep/internal/sim/tinygguf"
	"gpusweep/internal/sim/vllm"
)

func main() {
	if tool := image.Tool(filepath.Base(os.Args[0])); tool != nil {
		os.Exit(impersonate(tool, os.Args[1:]))
	}
	if tool, ok := sim.Tools[filepath.Base(os.Args[0])]; ok {
		os.Exit(impersonate(tool, os.Args[1:]))
	}
	if len(os.Args) > 1 && sim.Tools[os.Args[1]] != nil {
		os.Exit(impersonate(sim.Tools[os.Args[1]], os.Args[2:]))
	}
	root := &cobra.Command{
		Use:   "simfleet",
		Short: "Stand-ins for a GPU fleet",
		Long: `Stand-ins for a GPU fleet. Every figure that comes from them is simulated.

Besides the commands below, simfleet acts as vllm, trtllm-serve, mpirun,
numactl, ATOM, SGLang, its router and Dynamo (through python3 -m), etcd, atomesh,
vllm-router, lmcache, mooncake_master, hf, pip, uv, python3, patch, mini-extra,
aiperf, dmesg, enroot, srun, nvidia-smi, amd-smi and rocm-smi:

  simfleet vllm serve MODEL --port 8000

SIMFLEET_FAULT makes the server crash, hang, be slow, return errors or be
never-ready; add :offload to strike only under KV offload. SIMFLEET_SCALE=N
makes each cached token take the memory of N, for small traces.

In a gang, SIMFLEET_FAULT=bad-nic makes the host's KV transfers time out, and
SIMFLEET_ADDRESS keeps its servers to one address, such as 127.0.0.2.`,
	}
	root.AddCommand(
		installCommand(), agentCommand(), tracesCommand(), ggufCommand(), scenarioCommand(), searchCommand(),
		answersCommand(),
	)
	os.Exit(cli.Main(root, os.Args[1:]))
}

func impersonate(tool sim.Tool, args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := tool(ctx, args)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	if _, usage := errors.AsType[vllm.UsageError](err); usage {
		return 2
	}
	return 1
}

func installCommand() *cobra.Command {
	var gpu string
	cmd := &cobra.Command{
		Use:     "install DIR",
		Short:   "Link the stand-ins into a directory, for an agent's PATH",
		Example: "  simfleet install /tmp/b300 --gpu b300",
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return sim.Install(args[0], gpu) },
	}
	cmd.Flags().StringVar(&gpu, "gpu", "b300", "b300 or mi355x")
	return cmd
}

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "agent DIR -- FLAGS...",
		Short:   "Run a real agent in a directory, with only stand-ins on its PATH and the label simulated",
		Example: "  simfleet agent /tmp/b300-001 -- --name b300-001 --label cluster:b300-nv",
		Args:    cobra.MinimumNArgs(1),
	}
	gpu := cmd.Flags().String("gpu", "b300", "b300 or mi355x")
	scripts := cmd.Flags().Bool("scripts", false,
		"confine each job with bubblewrap, in a stand-in for an engine's image that can run InferenceX's scripts")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *scripts {
			if err := image.Enable(); err != nil {
				return err
			}
			args = append(args, "--sandbox", string(job.SandboxEnroot))
		}
		home, homeErr := filepath.Abs(args[0])
		agent, agentErr := process.Sibling("agent")
		tools := filepath.Join(home, "bin")
		if err := errors.Join(homeErr, agentErr, sim.Install(tools, *gpu)); err != nil {
			return err
		}
		if err := errors.Join(os.Setenv("PATH", tools), os.Setenv("SIMFLEET_HOME", home)); err != nil {
			return err
		}
		argv := []string{
			agent, "run", "--work-dir", home, "--label", node.SimulatedLabel, "--dram-gb", "3000", "--shm-gb", "1500",
		}
		return syscall.Exec(agent, append(argv, args[1:]...), os.Environ())
	}
	return cmd
}

func tracesCommand() *cobra.Command {
	corpus := trace.Small
	cmd := &cobra.Command{
		Use:     "traces DIR",
		Short:   "Generate DIR/traces.jsonl",
		Example: "  simfleet traces my-traces --context 4000",
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return corpus.Write(args[0]) },
	}
	f := cmd.Flags()
	f.IntVar(&corpus.Traces, "traces", corpus.Traces, "number of conversations")
	f.IntVar(&corpus.Turns, "turns", corpus.Turns, "turns in each")
	f.IntVar(&corpus.Context, "context", corpus.Context, "tokens that a conversation grows to")
	f.IntVar(&corpus.Output, "output", corpus.Output, "mean tokens in a reply")
	f.Float64Var(&corpus.Think, "think", corpus.Think, "mean seconds between turns")
	f.Float64Var(&corpus.Spread, "spread", corpus.Spread, "how far below that one may stop, from 0 to 1")
	f.Uint64Var(&corpus.Seed, "seed", corpus.Seed, "random seed")
	return cmd
}

func ggufCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "gguf FILE",
		Short: "Write a tiny random model that llama-server can load",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return os.WriteFile(args[0], tinygguf.Model(), 0o644) },
	}
}
