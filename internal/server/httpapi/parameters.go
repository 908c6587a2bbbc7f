package httpapi

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"gpusweep/internal/api"
)

// These keep the header within what proxies accept.
const (
	maxReportedParameters = 20
	maxReportedName       = 50
)

// reportUnknownParameters names in a header the query parameters that an operation does not have.
// A misspelt filter selects everything, but refusing it would break the clients that send one.
func reportUnknownParameters(c huma.Context, next func(huma.Context)) {
	address := c.URL()
	query := address.Query()
	for _, parameter := range c.Operation().Parameters {
		if parameter.In == "query" {
			query.Del(parameter.Name)
		}
	}
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(query)) {
		unknown = append(unknown, url.QueryEscape(name[:min(len(name), maxReportedName)]))
	}
	if len(unknown) > 0 {
		c.SetHeader(api.UnknownParametersHeader, strings.Join(unknown[:min(len(unknown), maxReportedParameters)], ", "))
	}
	next(c)
}
