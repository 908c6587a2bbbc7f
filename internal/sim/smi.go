package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

const gpusPerHost = 8

// usedMiB lets a test leave memory held, as a stray process would.
func usedMiB() string { return cmp.Or(os.Getenv("SIMFLEET_GPU_USED_MIB"), "283") }

func nvidiaSMI(_ context.Context, args []string) error {
	flags := newFlags("nvidia-smi", nil, nil)
	query, format := flags.StringSlice("query-gpu", nil, ""), flags.String("format", "", "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *format != "csv,noheader,nounits" {
		return errors.New("this stand-in only answers --query-gpu=... --format=csv,noheader,nounits")
	}
	for i := range gpusPerHost {
		values := map[string]string{
			"index": fmt.Sprint(i), "name": "NVIDIA B300 SXM6 AC", "driver_version": "590.48.01", "vbios_version": "simulated",
			"memory.used": usedMiB(), "memory.total": "275040", "power.draw": "640.00", "temperature.gpu": "52",
			"ecc.errors.uncorrected.volatile.total": "0",
		}
		row := slices.Clone(*query)
		for j, field := range row {
			if row[j] = values[field]; row[j] == "" {
				return fmt.Errorf("field %q is not a valid field to query", field)
			}
		}
		fmt.Println(strings.Join(row, ", "))
	}
	return nil
}

// perGPU joins a template for each GPU, with its number in place of #.
func perGPU(template string) string {
	items := make([]string, gpusPerHost)
	for i := range items {
		items[i] = strings.ReplaceAll(template, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

func amdSMI(_ context.Context, args []string) error {
	switch asJSON := slices.Contains(args, "--json"); {
	case asJSON && args[0] == "static":
		fmt.Printf("[%s]\n", perGPU(`{"gpu":#,"asic":{"market_name":"AMD Instinct MI355X"},"driver":{"version":"6.16.6"}}`))
	case asJSON && args[0] == "metric":
		fmt.Printf(`{"gpu_data":[%s]}`+"\n", perGPU(`{"gpu":#,"mem_usage":{"total_vram":{"value":294896,"unit":"MB"},"used_vram":{"value":`+usedMiB()+`,"unit":"MB"}},`+
			`"power":{"socket_power":{"value":810,"unit":"W"}},"temperature":{"hotspot":{"value":58,"unit":"C"}},"ecc":{"total_uncorrectable_count":0}}`))
	default:
		return errors.New("this stand-in only answers static --json and metric --json")
	}
	return nil
}

func rocmSMI(_ context.Context, args []string) error {
	if !slices.Contains(args, "--showfw") || !slices.Contains(args, "--json") {
		return errors.New("this stand-in only answers --showfw --json")
	}
	fmt.Printf("{%s}\n", perGPU(`"card#":{"MEC firmware version":"177"}`))
	return nil
}

// dmesg keeps the real host's kernel log out of a simulated node's verdicts.
func dmesg(context.Context, []string) error {
	fmt.Println("[    0.000000] simulated kernel")
	return nil
}
