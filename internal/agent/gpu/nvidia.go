package gpu

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/process"
)

// basicFields are those that every driver has.
var basicFields = []string{
	"name", "driver_version", "vbios_version", "memory.used", "memory.total",
	"power.draw", "temperature.gpu", "ecc.errors.uncorrected.volatile.total",
}

// A row is what nvidia-smi says of one GPU, by field.
type row map[string]string

// A table has a row for each GPU, by index.
type table map[int]row

func inspectNVIDIA(ctx context.Context) ([]Device, []Finding, error) {
	devices, findings, err := listNVIDIA(ctx)
	if err != nil {
		return nil, nil, err
	}
	health, err := queryHealth(ctx)
	if err != nil {
		return nil, nil, err
	}
	for i := range devices {
		devices[i].readHealth(health[devices[i].Index])
	}
	return devices, findings, nil
}

// listNVIDIA returns the GPUs with their basic fields, and any warnings that the tool printed.
func listNVIDIA(ctx context.Context) (devices []Device, warnings []Finding, _ error) {
	rows, remarks, err := query(ctx, basicFields)
	if err != nil {
		return nil, nil, err
	}
	for _, remark := range remarks {
		err := fmt.Errorf("nvidia-smi printed %.200q", remark)
		if !strings.HasPrefix(strings.ToUpper(remark), "WARNING") {
			return nil, nil, err // such as a GPU that it cannot reach, among those that it can
		}
		warnings = append(warnings,
			Finding{Topic: TopicHealth, Problem: err.Error(), Fix: adviceFor(NVIDIASMI, err), Warning: true})
	}
	for _, index := range slices.Sorted(maps.Keys(rows)) {
		devices = append(devices, newNVIDIADevice(index, rows[index]))
	}
	return devices, warnings, nil
}

func newNVIDIADevice(index int, r row) Device {
	d := Device{
		Index:    index,
		Name:     r["name"],
		Driver:   r["driver_version"],
		Firmware: r["vbios_version"],
		UsedMiB:  parseFigure(r["memory.used"]),
		TotalMiB: parseFigure(r["memory.total"]),
		Watts:    parseFigure(r["power.draw"]),
		Celsius:  parseFigure(r["temperature.gpu"]),
	}
	d.checkForErrorText(r, basicFields)
	d.checkUncorrectable(parseFigure(r["ecc.errors.uncorrected.volatile.total"]))
	return d
}

// queryHealth returns those of the health fields that this driver has.
func queryHealth(ctx context.Context) (table, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*toolTimeout, fmt.Errorf("no answer in %s", 2*toolTimeout))
	defer cancel()
	health := table{}
	if err := health.add(ctx, healthFields); err != nil {
		return nil, err
	}
	var older []string
	for _, field := range healthFields {
		if !health.has(field) {
			older = append(older, olderFields[field]...)
		}
	}
	return health, health.add(ctx, older)
}

// add asks for some fields, and leaves out those that the driver lacks. One such
// field makes nvidia-smi refuse the whole query, so a refused one is asked again by halves.
func (t table) add(ctx context.Context, fields []string) error {
	if len(fields) == 0 {
		return nil
	}
	rows, _, err := query(ctx, fields)
	if err != nil && !refused(err) {
		return err
	}
	for index, r := range rows {
		if t[index] == nil {
			t[index] = row{}
		}
		maps.Copy(t[index], r)
	}
	if len(rows) > 0 || len(fields) == 1 {
		return nil
	}
	half := len(fields) / 2
	if err := t.add(ctx, fields[:half]); err != nil {
		return err
	}
	return t.add(ctx, fields[half:])
}

func (t table) has(field string) bool {
	for _, r := range t {
		if _, ok := r[field]; ok {
			return true
		}
	}
	return false
}

// query returns nvidia-smi's rows, and its other lines.
func query(ctx context.Context, fields []string) (rows table, remarks []string, _ error) {
	fields = append([]string{"index"}, fields...)
	out, err := process.Output(ctx, toolTimeout, string(NVIDIASMI),
		"--query-gpu="+strings.Join(fields, ","), "--format=csv,noheader,nounits")
	if err != nil {
		return nil, nil, err
	}
	rows, remarks = parseTable(fields, string(out))
	return rows, remarks, nil
}

// parseTable reads the tool's CSV, which quotes nothing.
func parseTable(fields []string, out string) (rows table, remarks []string) {
	rows = table{}
	for line := range strings.Lines(out) {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		values := strings.Split(line, ",")
		r := row{}
		for i := range min(len(fields), len(values)) {
			r[fields[i]] = strings.TrimSpace(values[i])
		}
		index, err := strconv.Atoi(r["index"])
		if err != nil || len(values) != len(fields) {
			remarks = append(remarks, line)
			continue
		}
		rows[index] = r
	}
	return rows, remarks
}
