package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"gpusweep/internal/plan"
)

// engineVersion asks a server what it is, where its description says or else
// where any known engine would answer. It returns "" if the server does not tell.
func engineVersion(ctx context.Context, url string, engine *plan.Telemetry) string {
	for _, path := range versionPaths(engine) {
		if version := versionAt(ctx, url+path); version != "" {
			return fmt.Sprintf("%.100s", version)
		}
	}
	return ""
}

func versionPaths(engine *plan.Telemetry) []string {
	if engine != nil {
		return engine.VersionPaths
	}
	var paths []string
	for _, known := range plan.KnownTelemetry {
		for _, path := range known.VersionPaths {
			if !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func versionAt(ctx context.Context, url string) string {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	body, _ := request(ctx, http.MethodGet, url, nil) // an error page has no version
	var reply struct {
		Version string `json:"version"`
		Build   string `json:"build_info"`
	}
	_ = json.Unmarshal(body, &reply) // nor has a reply of another form
	return cmp.Or(reply.Version, reply.Build)
}
