package staging

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"gpusweep/internal/agent/rundir"
)

var (
	// weightsName leaves out other .bin files, such as training_args.bin.
	weightsName = regexp.MustCompile(`\.(safetensors|gguf|pt|pth|engine)$|model.*\.bin$`)
	// shardName matches one file of a numbered series, such as model-00002-of-00163.safetensors.
	shardName = regexp.MustCompile(`^(.*-)(\d+)(-of-(\d{1,6})\.\w+)$`)
)

// weightsState says whether a directory has all of some set of weights, only part of one, or none.
func weightsState(dir string) state {
	names := visibleNames(dir)
	present := map[string]bool{}
	for _, name := range names {
		if weightsName.MatchString(name) && exists(filepath.Join(dir, name)) {
			present[name] = true
		}
	}

	// A repository may have weights in several formats, each with an index. One format is enough.
	indexed, begun := false, false
	for _, name := range names {
		if !strings.HasSuffix(name, ".index.json") {
			continue
		}
		shards := shardsOf(filepath.Join(dir, name))
		found := 0
		for _, shard := range shards {
			if exists(filepath.Join(dir, shard)) {
				found++
			}
		}
		if found > 0 && found == len(shards) {
			return whole
		}
		indexed = indexed || len(shards) > 0
		begun = begun || found > 0
	}
	if begun {
		return absent
	}

	// A download that was cut short may have some shards and not yet their index.
	for name := range present {
		if !seriesIsWhole(name, present) {
			return absent
		}
	}
	switch {
	case len(present) > 0:
		return whole
	case indexed:
		return absent
	case !slices.Contains(names, "config.json") && hasWeightsBelow(dir, names):
		return whole // a repository of GGUFs has a directory for each quantization
	}
	return weightless
}

func hasWeightsBelow(dir string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		info, err := os.Lstat(filepath.Join(dir, name))
		return err == nil && info.IsDir() && weightsState(filepath.Join(dir, name)) == whole
	})
}

// seriesIsWhole reports whether a file has all the others that its name counts.
func seriesIsWhole(name string, present map[string]bool) bool {
	parts := shardName.FindStringSubmatch(name)
	if parts == nil {
		return true
	}
	prefix, number, suffix := parts[1], parts[2], parts[3]
	count, _ := strconv.Atoi(parts[4]) // it is at most six digits
	found := 0
	for i := range count + 1 { // some series start at 0, and others at 1
		if present[fmt.Sprintf("%s%0*d%s", prefix, len(number), i, suffix)] || present[prefix+strconv.Itoa(i)+suffix] {
			found++
		}
	}
	return found >= count
}

// An indexVersion identifies the contents of an index without reading it.
type indexVersion struct {
	path     string
	size     int64
	modified time.Time
}

// shardCache maps an indexVersion to its shards. The index of a large model is
// over 10 MB, and an idle agent looks at every model each minute.
var shardCache sync.Map

// shardsOf returns the files that an index names, or none if it cannot be read.
func shardsOf(index string) []string {
	info, err := os.Stat(index)
	if err != nil {
		return nil
	}
	version := indexVersion{path: index, size: info.Size(), modified: info.ModTime()}
	if shards, ok := shardCache.Load(version); ok {
		return shards.([]string)
	}
	contents, err := rundir.ReadJSON[struct {
		WeightMap map[string]string `json:"weight_map"`
	}](index)
	if err != nil {
		return nil
	}
	shards := slices.Clone(slices.Compact(slices.Sorted(maps.Values(contents.WeightMap))))
	shardCache.Store(version, shards)
	return shards
}
