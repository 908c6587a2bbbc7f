package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
)

// engineVersion asks the server what it is, in vLLM's way, SGLang's and llama.cpp's. It returns "" if none works.
func engineVersion(ctx context.Context, url string) string {
	for _, path := range []string{"/version", "/get_server_info", "/props"} {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url+path, nil)
		if err != nil {
			return ""
		}
		resp, err := direct.Do(req)
		if err != nil {
			continue
		}
		var reply struct {
			Version string `json:"version"`
			Build   string `json:"build_info"`
		}
		_ = json.NewDecoder(resp.Body).Decode(&reply) // an error page has no version
		resp.Body.Close()
		if version := cmp.Or(reply.Version, reply.Build); version != "" {
			return fmt.Sprintf("%.100s", version)
		}
	}
	return ""
}
