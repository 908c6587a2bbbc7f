package gpu

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"

	"github.com/tidwall/gjson"

	"gpusweep/internal/process"
)

// amd-smi's output is read by path, because any part of it may be the string "N/A" in place of an object.

var (
	amdStaticOptions = []string{"--asic", "--driver", "--vbios"}
	amdMetricOptions = []string{"--mem-usage", "--power", "--temperature", "--ecc"}
)

// An amdAnswer is what one subcommand of amd-smi printed.
type amdAnswer struct {
	document gjson.Result
	// preamble is the text before the JSON, such as a warning.
	preamble string
}

func inspectAMD(ctx context.Context) (devices []Device, findings []Finding, _ error) {
	static, err := askForGPUs(ctx, "static", amdStaticOptions)
	if err != nil {
		return nil, nil, err
	}
	metric, err := askForGPUs(ctx, "metric", amdMetricOptions)
	if err != nil {
		return nil, nil, err
	}
	health, err := askAMDHealth(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range static.gpus() {
		index := int(entry.Get("gpu").Int())
		d := newAMDDevice(index, metric.gpu(index))
		d.Name = entry.Get("asic.market_name").String()
		d.Driver = entry.Get("driver.version").String()
		d.Firmware = cmp.Or(entry.Get("ifwi.version").String(), entry.Get("vbios.version").String()) // by release
		d.readAMDHealth(health)
		devices = append(devices, d)
	}
	if static.preamble != "" {
		warning := fmt.Errorf("amd-smi printed %.200q", static.preamble)
		findings = []Finding{
			{Topic: TopicPresence, Problem: warning.Error(), Fix: adviceFor(AMDSMI, warning), Warning: true},
		}
	}
	return devices, findings, nil
}

func sampleAMD(ctx context.Context) (devices []Device, _ error) {
	metric, err := askForGPUs(ctx, "metric", amdMetricOptions)
	if err != nil {
		return nil, err
	}
	for _, entry := range metric.gpus() {
		devices = append(devices, newAMDDevice(int(entry.Get("gpu").Int()), entry))
	}
	return devices, nil
}

func newAMDDevice(index int, metric gjson.Result) Device {
	d := Device{
		Index:    index,
		UsedMiB:  amdFigure(metric, "mem_usage.used_vram"),
		TotalMiB: amdFigure(metric, "mem_usage.total_vram"),
		Watts:    amdFigure(metric, "power.socket_power"),
		Celsius:  amdFigure(metric, "temperature.hotspot", "temperature.edge"),
	}
	d.checkUncorrectable(amdFigure(metric, "ecc.total_uncorrectable_count"))
	return d
}

// amdFigure returns the first of some quantities that is a number, or NaN. A quantity may be bare, or have
// a value and a unit.
func amdFigure(entry gjson.Result, paths ...string) float64 {
	for _, path := range paths {
		quantity := entry.Get(path)
		if quantity.IsObject() {
			quantity = quantity.Get("value")
		}
		if figure := parseFigure(quantity.String()); !math.IsNaN(figure) {
			return figure
		}
	}
	return math.NaN()
}

// askForGPUs runs a subcommand that must list the GPUs. Which options it has depends
// on the release and on whether the host is a virtual machine, and without any it prints all that it has.
func askForGPUs(ctx context.Context, subcommand string, options []string) (amdAnswer, error) {
	answer, err := askAMD(ctx, subcommand, options...)
	if refused(err) {
		answer, err = askAMD(ctx, subcommand)
	}
	if err != nil {
		return amdAnswer{}, err
	}
	if !answer.list().IsArray() {
		return amdAnswer{}, fmt.Errorf("amd-smi printed %.200q", answer.preamble+answer.document.Raw)
	}
	return answer, nil
}

// refused reports whether a tool ran and failed, as it does for what it does not know, and did not hang.
func refused(err error) bool {
	_, exited := errors.AsType[*exec.ExitError](err)
	return exited
}

func askAMD(ctx context.Context, subcommand string, options ...string) (amdAnswer, error) {
	args := slices.Concat([]string{subcommand}, options, []string{"--json"})
	out, err := process.Output(ctx, toolTimeout, string(AMDSMI), args...)
	if err != nil {
		return amdAnswer{}, err
	}
	return findJSON(out), nil
}

// findJSON returns the first object or list that starts a line. Warnings may come before and after it.
func findJSON(out []byte) amdAnswer {
	offset := 0
	for line := range bytes.Lines(out) {
		var document json.RawMessage
		opens := line[0] == '{' || line[0] == '['
		if opens && json.NewDecoder(bytes.NewReader(out[offset:])).Decode(&document) == nil {
			return amdAnswer{document: gjson.ParseBytes(document), preamble: string(bytes.TrimSpace(out[:offset]))}
		}
		offset += len(line)
	}
	return amdAnswer{preamble: string(bytes.TrimSpace(out))}
}

// list returns the list of GPUs, which some releases wrap in an object.
func (a amdAnswer) list() gjson.Result {
	if wrapped := a.document.Get("gpu_data"); wrapped.Exists() {
		return wrapped
	}
	return a.document
}

func (a amdAnswer) gpus() []gjson.Result { return a.list().Array() }

// gpu returns the entry of one GPU, which is empty if there is none.
func (a amdAnswer) gpu(index int) gjson.Result {
	return a.list().Get(fmt.Sprintf("#(gpu==%d)", index))
}

// MECFirmware returns the oldest MEC firmware among the AMD GPUs, or 0 if that is unknown.
func MECFirmware(ctx context.Context) int {
	out, _ := process.Output(ctx, toolTimeout, "rocm-smi", "--showfw", "--json")
	return parseMEC(out)
}

func parseMEC(out []byte) (oldest int) {
	for _, card := range findJSON(out).document.Map() {
		version := int(card.Get("MEC firmware version").Int())
		if version > 0 && (oldest == 0 || version < oldest) {
			oldest = version
		}
	}
	return oldest
}
