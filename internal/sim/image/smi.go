package image

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpusweep/internal/sim"
)

const (
	gpus = 8
	// sampleInterval is within the scripts' three seconds of waiting for a last sample, at their faster time.
	sampleInterval = 2 * time.Second / timeScale
)

// The vendor tools add the forms that the scripts use to those that the agent uses.

func nvidiaSMI(ctx context.Context, args []string) error {
	query := option(args, "--query-gpu")
	if len(args) == 0 {
		fmt.Println("This is a simfleet stand-in, with", gpus, "simulated GPUs.")
		return nil
	}
	if !strings.HasPrefix(query, "timestamp,index,power.draw") {
		return sim.Tools["nvidia-smi"](ctx, args)
	}
	if !strings.Contains(option(args, "--format"), "noheader") {
		fmt.Println(strings.NewReplacer("power.draw", "power.draw [W]", ",", ", ").Replace(query))
	}
	unknown := strings.Repeat(", [N/A]", strings.Count(query, ",")-2)
	watch(ctx, slices.Contains(args, "-l"), func(now time.Time, gpu int) string {
		return fmt.Sprintf("%s, %d, 640.00 W%s\n", now.Format("2006/01/02 15:04:05.000"), gpu, unknown)
	})
	return nil
}

func amdSMI(ctx context.Context, args []string) error {
	if !slices.Contains(args, "-w") {
		return sim.Tools["amd-smi"](ctx, args)
	}
	fmt.Println("timestamp,gpu,socket_power")
	watch(ctx, true, func(now time.Time, gpu int) string {
		return fmt.Sprintf("%.3f,%d,810\n", float64(now.UnixMilli())/1000, gpu)
	})
	return nil
}

// watch prints a row for each GPU, once or until it is stopped.
func watch(ctx context.Context, repeat bool, row func(now time.Time, gpu int) string) {
	for {
		now := time.Now()
		var rows strings.Builder
		for gpu := range gpus {
			rows.WriteString(row(now, gpu))
		}
		fmt.Print(rows.String())
		if !repeat {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(sampleInterval):
		}
	}
}

func rocmSMI(ctx context.Context, args []string) error {
	if slices.Contains(args, "--json") {
		return sim.Tools["rocm-smi"](ctx, args)
	}
	watch(ctx, false, func(_ time.Time, gpu int) string {
		return fmt.Sprintf("GPU[%d] : GPU Memory Allocated (VRAM%%): 0\nGPU[%[1]d] : MEC firmware version: 177\n", gpu)
	})
	return nil
}
