package gpu

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/process"
)

var nvidiaFields = []string{
	"index", "name", "driver_version", "vbios_version", "memory.used", "memory.total", "power.draw", "temperature.gpu", "ecc.errors.uncorrected.volatile.total",
}

func nvidiaDevices(ctx context.Context) ([]Device, error) {
	out, err := process.Output(ctx, toolTimeout, "nvidia-smi", "--query-gpu="+strings.Join(nvidiaFields, ","), "--format=csv,noheader,nounits")
	if err != nil {
		return nil, err
	}
	return parseNVIDIA(nvidiaFields, out)
}

func parseNVIDIA(fields []string, out []byte) (devices []Device, _ error) {
	r := csv.NewReader(bytes.NewReader(out))
	r.TrimLeadingSpace, r.FieldsPerRecord = true, len(fields)
	rows, err := r.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("nvidia-smi printed %.200q: %w", out, err)
	}
	for _, row := range rows {
		text := func(field string) string {
			if i := slices.Index(fields, field); i >= 0 {
				return row[i]
			}
			return ""
		}
		number := func(field string) float64 {
			digits, _, _ := strings.Cut(text(field), " ")
			n, _ := strconv.ParseFloat(digits, 64) // "[N/A]" and its like are 0
			return n
		}
		devices = append(devices, Device{
			Index: int(number("index")), Name: text("name"), Driver: text("driver_version"), Firmware: text("vbios_version"),
			UsedMiB: number("memory.used"), TotalMiB: number("memory.total"), Watts: number("power.draw"), Celsius: number("temperature.gpu"),
			Uncorrectable: int(number("ecc.errors.uncorrected.volatile.total")),
		})
	}
	return devices, nil
}
