package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"gpusweep/internal/api"
	"gpusweep/internal/node"
	"gpusweep/internal/store"
)

const (
	// A pool shows its worst nodes, unless it is asked for by name.
	nodesPerPool = 25
	stripLength  = 20
)

type fleetView struct {
	Attention           []node.Profile
	Pools               []poolView
	Nodes, Out, Running int
}

type poolView struct {
	api.Pool
	Nodes  []*nodeRow
	Hidden int
}

type nodeRow struct {
	node.Profile
	Own, Peers  ratio
	SecondsLost float64
	Strip       []store.Outcome
}

func (s *site) fleet(ctx context.Context, r *http.Request) (*fleetView, error) {
	profiles, err := s.store.Profiles(ctx)
	if err != nil {
		return nil, err
	}
	pools, err := s.store.Pools(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(profiles, worstFirst)
	v, members, totals := &fleetView{Nodes: len(profiles)}, map[string][]*nodeRow{}, map[string]ratio{}
	for _, p := range profiles {
		if p.Evidence != "" {
			v.Attention = append(v.Attention, p)
		}
		if p.State != node.Healthy || !p.Available() && !p.Away() {
			v.Out++
		}
		if p.Running != nil {
			v.Running++
		}
		row, total := newNodeRow(p), totals[p.Pool]
		total.add(row.Own)
		members[p.Pool], totals[p.Pool] = append(members[p.Pool], row), total
	}

	shown, only := map[string]*nodeRow{}, r.FormValue("pool")
	var names []string
	for _, pool := range pools {
		rows := members[pool.Name]
		if only == "" {
			rows = rows[:min(len(rows), nodesPerPool)]
		} else if only != pool.Name {
			continue
		}
		for _, row := range rows {
			total := totals[pool.Name]
			row.Peers = ratio{total.Failed - row.Own.Failed, total.Attempts - row.Own.Attempts}
			shown[row.Name], names = row, append(names, row.Name)
		}
		v.Pools = append(v.Pools, poolView{pool, rows, len(members[pool.Name]) - len(rows)})
	}
	slices.SortStableFunc(v.Pools, func(a, b poolView) int {
		if len(a.Nodes) == 0 || len(b.Nodes) == 0 { // a node has just moved
			return len(b.Nodes) - len(a.Nodes)
		}
		return worstFirst(a.Nodes[0].Profile, b.Nodes[0].Profile)
	})
	outcomes, err := s.store.RecentOutcomes(ctx, names, stripLength)
	for _, o := range outcomes {
		shown[o.Node].Strip = append(shown[o.Node].Strip, o)
	}
	return v, err
}

func newNodeRow(p node.Profile) *nodeRow {
	row := &nodeRow{Profile: p, Own: ratioOf(p.Passed, p.Crashed)}
	for _, class := range p.Record.Classes() {
		row.SecondsLost += class.Seconds
	}
	return row
}

func worstFirst(a, b node.Profile) int {
	badness := func(p *node.Profile) float64 {
		n := 4*float64(slices.Index(node.States, p.State)) + ratioOf(p.Passed, p.Crashed).share()
		if !p.Available() && !p.Away() {
			n += 2
		}
		return n
	}
	return cmp.Compare(badness(&b), badness(&a))
}
