package submission

import (
	"slices"
	"strings"

	"gpusweep/internal/inferencex"
	"gpusweep/internal/yamlfile"
)

// A Coverage says how some of a config's points would run, or why they cannot.
type Coverage struct {
	Config string `json:"config"`
	Points int    `json:"points"`
	Route  Route  `json:"route"`
	Source string `json:"source"`
	Reason string `json:"reason"`

	// Sources and Reasons are the distinct texts that Source and Reason join.
	Sources []string `json:"-"`
	Reasons []string `json:"-"`
}

// Cover checks a request as Prepare does, and returns an entry for each config and route.
// A point that cannot run is no error here.
func Cover(req Request, serverRecipes []yamlfile.File) ([]Coverage, yamlfile.Problems, error) {
	selected, library, err := req.load(serverRecipes)
	if err != nil {
		return nil, nil, err
	}
	if req.Recipe != "" {
		if _, err := library.Named(req.Recipe); err != nil {
			return nil, nil, err
		}
	}
	outcomes, warnings, err := req.check(library, selected.rows)
	if err != nil {
		return nil, nil, err
	}
	return cover(selected.rows, outcomes), append(selected.warnings, warnings...), nil
}

func cover(rows []inferencex.Row, outcomes []outcome) []Coverage {
	type key struct {
		config string
		route  Route
	}
	var order []key
	groups := map[key][]Routing{}
	points := map[key]int{}
	for i, outcome := range outcomes {
		routing := outcome.routing
		if outcome.incomplete {
			routing.Reason = oneLine(outcome.err) // it is needed to submit, but changes no route
		} else if outcome.err != nil && routing.Route != RouteNone {
			routing = Routing{Route: RouteNone, Source: routing.Source, Reason: oneLine(outcome.err)}
		}
		k := key{rows[i].Config, routing.Route}
		if groups[k] == nil {
			order = append(order, k)
		}
		groups[k] = append(groups[k], routing)
		points[k] += max(len(rows[i].Concs), 1) // a multi-node row has a point for each concurrency
	}
	entries := make([]Coverage, len(order))
	for i, k := range order {
		sources := distinct(groups[k], func(r Routing) string { return r.Source })
		reasons := distinct(groups[k], func(r Routing) string { return r.Reason })
		entries[i] = Coverage{
			Config:  k.config,
			Points:  points[k],
			Route:   k.route,
			Source:  strings.Join(sources, ", "),
			Reason:  strings.Join(reasons, "; "),
			Sources: sources,
			Reasons: reasons,
		}
	}
	return entries
}

// distinct returns each text that a field of the routings has, once and in their order.
func distinct(routings []Routing, field func(Routing) string) []string {
	var texts []string
	for _, routing := range routings {
		if text := field(routing); text != "" && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}
