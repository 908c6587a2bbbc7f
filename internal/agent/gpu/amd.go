package gpu

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tidwall/gjson"

	"gpusweep/internal/process"
)

func amdDevices(ctx context.Context) ([]Device, error) {
	static, err := process.Output(ctx, toolTimeout, "amd-smi", "static", "--asic", "--driver", "--vbios", "--json")
	if err != nil {
		return nil, err
	}
	metric, err := amdMetric(ctx)
	if err != nil {
		return nil, err
	}
	return parseAMD(static, metric)
}

func amdMetric(ctx context.Context) ([]byte, error) {
	return process.Output(ctx, toolTimeout, "amd-smi", "metric", "--mem-usage", "--power", "--temperature", "--ecc", "--json")
}

// parseAMD reads by path, because any part of amd-smi's output may be the
// string "N/A" in place of an object.
func parseAMD(static, metric []byte) (devices []Device, _ error) {
	for _, out := range [][]byte{static, metric} {
		if !gjson.ValidBytes(out) || !perGPU(out).IsArray() {
			return nil, fmt.Errorf("amd-smi printed %.200q", out)
		}
	}
	for _, s := range perGPU(static).Array() {
		index := s.Get("gpu").Int()
		m := perGPU(metric).Get(fmt.Sprintf("#(gpu==%d)", index))
		devices = append(devices, Device{
			Index: int(index), Name: s.Get("asic.market_name").String(), Driver: s.Get("driver.version").String(),
			Firmware: cmp.Or(s.Get("ifwi.version").String(), s.Get("vbios.version").String()), // the key depends on the release
			UsedMiB:  m.Get("mem_usage.used_vram.value").Float(), TotalMiB: m.Get("mem_usage.total_vram.value").Float(),
			Watts: m.Get("power.socket_power.value").Float(), Celsius: m.Get("temperature.hotspot.value").Float(),
			Uncorrectable: int(m.Get("ecc.total_uncorrectable_count").Int()),
		})
	}
	return devices, nil
}

// perGPU returns the list, which some versions wrap in an object.
func perGPU(out []byte) gjson.Result {
	if wrapped := gjson.GetBytes(out, "gpu_data"); wrapped.Exists() {
		return wrapped
	}
	return gjson.ParseBytes(out)
}

// MECFirmware returns the oldest MEC firmware among the AMD GPUs, or 0 if that is unknown.
func MECFirmware(ctx context.Context) int {
	out, _ := process.Output(ctx, toolTimeout, "rocm-smi", "--showfw", "--json")
	return parseMEC(out)
}

func parseMEC(out []byte) (oldest int) {
	for _, card := range gjson.ParseBytes(out).Map() {
		if version := int(card.Get("MEC firmware version").Int()); version > 0 && (oldest == 0 || version < oldest) {
			oldest = version
		}
	}
	return oldest
}
