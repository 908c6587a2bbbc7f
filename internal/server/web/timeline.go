package web

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpusweep/internal/api"
	"gpusweep/internal/job"
	"gpusweep/internal/journal"
	"gpusweep/internal/results"
)

const (
	// maxPoints is about one for every two pixels. More rows than that are averaged.
	maxPoints = 180
	// maxTimelineBytes is several hours of eight GPUs. Of a longer file, the end is drawn.
	maxTimelineBytes = 4 << 20
)

// The plot's area within a timeline's viewBox.
const lineLeft, lineRight, lineTop, lineBottom = 44.0, 390.0, 8.0, 150.0

// A timeline is a chart of something over an attempt's workload.
type timeline struct {
	Title, Unit    string
	XTicks, YTicks []tick
	Series         []series
}

// A table is a CSV file of numbers by column. An empty cell is NaN.
type table map[string][]float64

func parseTable(header, text string) table {
	t, names := table{}, strings.Split(header, ",")
	for line := range strings.Lines(text) {
		cells := strings.Split(strings.TrimSpace(line), ",")
		if _, err := strconv.ParseFloat(cells[0], 64); err != nil || len(cells) != len(names) || !strings.HasSuffix(line, "\n") {
			continue // the header, or a line that is not all here
		}
		for i, cell := range cells {
			value, err := strconv.ParseFloat(cell, 64)
			if err != nil || math.IsInf(value, 0) {
				value = math.NaN()
			}
			t[names[i]] = append(t[names[i]], value)
		}
	}
	return t
}

func (s *site) table(ctx context.Context, id job.AttemptID, files []api.StoredFile, name, header string) (table, error) {
	var text strings.Builder
	var err error
	if i := slices.IndexFunc(files, func(f api.StoredFile) bool { return f.Name == name }); i >= 0 {
		err = s.store.CopyFile(ctx, &text, id, files[i], max(files[i].Size-maxTimelineBytes, 0))
	}
	rows := text.String()
	return parseTable(header, rows[strings.IndexByte(rows, '\n')+1:]), err
}

func (s *site) timelines(ctx context.Context, id job.AttemptID, files []api.StoredFile) ([]timeline, error) {
	server, serverErr := s.table(ctx, id, files, journal.ServerFile, results.TimelineHeader)
	gpus, gpuErr := s.table(ctx, id, files, journal.GPUFile, journal.GPUHeader)
	return timelinesOf(server, gpus), errors.Join(serverErr, gpuErr)
}

func timelinesOf(server, gpus table) []timeline {
	hits := func(column string) curve {
		return server.curve(func(from, to int) float64 { // both are running totals
			from = max(from-1, 0)
			return 100 * (server[column][to-1] - server[column][from]) / (server["prompt_tokens"][to-1] - server["prompt_tokens"][from])
		})
	}
	all := []timeline{
		draw("KV cache in use, %", 100, named{"GPU", server.mean("kv_usage", 100)}),
		draw("Prompt tokens from cache, %", 100, named{"GPU", hits("gpu_hit_tokens")}, named{"offloaded", hits("external_hit_tokens")}),
		draw("Power per GPU of the host, W", 0, named{"mean", gpus.mean("watts", 1)}, named{"highest", gpus.curve(func(from, to int) float64 { return slices.Max(gpus["watts"][from:to]) })}),
	}
	return slices.DeleteFunc(all, func(t timeline) bool { return len(t.Series) == 0 })
}

// A curve is pairs of seconds and value.
type curve [][2]float64

type named struct {
	name string
	curve
}

// curve reduces runs of rows to one value each. It leaves out those that have none.
func (t table) curve(reduce func(from, to int) float64) (c curve) {
	times := t["time"]
	for from, to := 0, 0; from < len(times); from = to {
		width := (times[len(times)-1] - times[0]) / maxPoints
		for to++; to < len(times) && times[to] <= times[from]+width; {
			to++
		}
		if value, at := reduce(from, to), times[to-1]-times[0]; value >= 0 && value < 1e9 && at >= 0 && at < 1e9 {
			c = append(c, [2]float64{at, value})
		}
	}
	return c
}

func (t table) mean(column string, scale float64) curve {
	return t.curve(func(from, to int) (sum float64) {
		for _, value := range t[column][from:to] {
			sum += value
		}
		return scale * sum / float64(to-from)
	})
}

func draw(title string, maxY float64, curves ...named) timeline {
	curves = slices.DeleteFunc(curves, func(c named) bool { return len(c.curve) < 2 })
	var maxX float64
	for _, c := range curves {
		for _, point := range c.curve {
			maxX, maxY = max(maxX, point[0]), max(maxY, point[1])
		}
	}
	t, unit := timeline{Title: title, Unit: "seconds"}, 1.0
	if maxX > 300 {
		t.Unit, unit = "minutes", 60
	}
	var x, y func(float64) float64
	t.XTicks, x = axis(maxX/unit, lineLeft, lineRight)
	t.YTicks, y = axis(maxY, lineBottom, lineTop)
	for i, c := range curves {
		var line strings.Builder
		for _, point := range c.curve {
			line.WriteString(dot{X: x(point[0] / unit), Y: y(point[1])}.coordinates())
		}
		t.Series = append(t.Series, series{Name: c.name, Line: line.String(), Colour: i})
	}
	return t
}
