package gpu

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpusweep/internal/testrig"
)

func sample(t *testing.T, name string) []byte {
	data, err := os.ReadFile(testrig.Shared(t, "gpu", name))
	testrig.Check(t, err)
	return data
}

func TestRealNVIDIAOutput(t *testing.T) {
	header, rows, _ := strings.Cut(string(sample(t, "nvidia-smi-h200-all-fields.csv")), "\n")
	fields := strings.Split(regexp.MustCompile(` \[[^\]]*\]`).ReplaceAllString(header, ""), ", ")
	testrig.WantText(t, header, nvidiaFields...)
	devices, err := parseNVIDIA(fields, []byte(rows))
	testrig.Check(t, err)
	if idle, busy := devices[0], devices[1]; idle.Name != "NVIDIA H200" || idle.Driver != "590.48.01" || idle.TotalMiB != 143771 || busy.Watts <= idle.Watts {
		t.Errorf("got %+v", devices)
	}
	_, err = parseNVIDIA(nvidiaFields, []byte("No devices were found\n"))
	testrig.WantError(t, err, "No devices were found")
}

func TestRealAMDOutput(t *testing.T) {
	out := testrig.Unmarshal[struct{ Static, Metric json.RawMessage }](t, sample(t, "amd-smi-mi355x-reduced.json"))
	devices, err := parseAMD(out.Static, out.Metric)
	want := Device{Name: "AMD Instinct MI355X", Driver: "6.16.6", UsedMiB: 283, TotalMiB: 294896, Watts: 239, Celsius: 36}
	if err != nil || len(devices) != 1 || devices[0] != want {
		t.Errorf("got %+v, %v; want %+v", devices, err, want)
	}
	if version := parseMEC(sample(t, "rocm-smi-rx6700xt-rocm612.json")); version == 0 {
		t.Error("found no MEC firmware version")
	}
}

func TestKernelLogKeepsToTheAttempt(t *testing.T) {
	dir := t.TempDir()
	script := "#!/bin/sh\necho '[   5.000001] NVRM: Xid old\n[  20.100000] eth0: link up\n[  21.500000] NVRM: Xid new'\n"
	testrig.Check(t, os.WriteFile(filepath.Join(dir, "dmesg"), []byte(script), 0o700))
	t.Setenv("PATH", dir)
	lines, end, err := KernelLog(t.Context(), 5.000001)
	if err != nil || string(lines) != "[  21.500000] NVRM: Xid new\n" || end != 21.5 {
		t.Errorf("got %q up to %v, %v", lines, end, err)
	}
}
