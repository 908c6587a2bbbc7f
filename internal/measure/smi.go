package measure

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The columns of a vendor tool's CSV differ by vendor and release, so they are found by name.
var (
	timeColumn     = regexp.MustCompile(`(?i)time`)
	gpuColumn      = regexp.MustCompile(`(?i)^(index|gpu|gpu_id|gpu_index|card|device)$`)
	powerColumn    = regexp.MustCompile(`(?i)power`)
	notPowerColumn = regexp.MustCompile(`(?i)limit|cap|max|min`)
	firstNumber    = regexp.MustCompile(`-?\d+(\.\d+)?`)
)

// ReadGPUMetrics reads the gpu_metrics.csv of one of InferenceX's scripts, which is the output of nvidia-smi or
// amd-smi. It returns each GPU's samples in order, by the GPU's number. Times without a zone are taken to be in zone.
func ReadGPUMetrics(r io.Reader, zone *time.Location) (map[int][]PowerSample, error) {
	rows := csv.NewReader(r)
	rows.FieldsPerRecord = -1
	rows.TrimLeadingSpace = true
	rows.LazyQuotes = true
	header, err := rows.Read()
	if err != nil {
		return nil, fmt.Errorf("reading the header: %w", err)
	}
	when := slices.IndexFunc(header, timeColumn.MatchString)
	gpu := slices.IndexFunc(header, gpuColumn.MatchString)
	power := slices.IndexFunc(header, func(name string) bool {
		return powerColumn.MatchString(name) && !notPowerColumn.MatchString(name)
	})
	if min(when, gpu, power) < 0 {
		return nil, errors.New("it lacks a column for the time, the GPU or the power")
	}
	samples := map[int][]PowerSample{}
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		// A row that was cut short, or has no reading, leaves a gap. Integration refuses a long one.
		if len(row) < len(header) {
			continue
		}
		at, timeErr := parseSampleTime(strings.TrimSpace(row[when]), zone)
		index, gpuErr := strconv.Atoi(firstNumber.FindString(row[gpu]))
		watts, powerErr := strconv.ParseFloat(firstNumber.FindString(row[power]), 64)
		if timeErr == nil && gpuErr == nil && powerErr == nil && watts >= 0 {
			samples[index] = append(samples[index], PowerSample{At: at, Watts: watts})
		}
	}
	for _, ofGPU := range samples {
		slices.SortStableFunc(ofGPU, func(a, b PowerSample) int { return a.At.Compare(b.At) })
	}
	return samples, nil
}

func parseSampleTime(text string, zone *time.Location) (time.Time, error) {
	if epoch, err := strconv.ParseFloat(text, 64); err == nil {
		const firstInMilliseconds = 1e12
		if epoch > firstInMilliseconds {
			epoch /= 1000
		}
		return time.UnixMicro(int64(math.Round(epoch * 1e6))), nil
	}
	for _, layout := range []string{"2006/01/02 15:04:05", time.DateTime, "2006-01-02T15:04:05", time.RFC3339} {
		if at, err := time.ParseInLocation(layout, text, zone); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time", text)
}

// HasPower reports whether the result has valid energy figures.
func (a *Aggregate) HasPower() bool { return a.Power != nil && a.Valid == 1 }

// AddPower gives energy figures to a result that a script wrote without them. That happens when the
// job uses only some of a host's GPUs, since the script expects to see no others. The measured phase
// is read from AIPerf's artifacts, whose times are in zone.
func (a *Aggregate) AddPower(gpus [][]PowerSample, artifacts fs.FS, zone *time.Location) error {
	seen, err := decodeFile(artifacts, AIPerfRequests, decodeRecords)
	if err != nil {
		return err
	}
	summary, err := decodeFile(artifacts, AIPerfSummary, decodeSummary)
	if err != nil {
		return err
	}
	a.span = New(a.evidence.point, seen).span
	a.span.from, a.span.to, err = summary.phase(zone)
	if err != nil {
		return err
	}
	if err := a.SetPower(gpus); err != nil {
		return err
	}
	figures, err := json.Marshal(a.Power)
	if err != nil {
		return err
	}
	var members map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(a.original, &members), json.Unmarshal(figures, &members)); err != nil {
		return err
	}
	a.original, err = json.Marshal(members)
	return err
}
