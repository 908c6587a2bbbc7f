package slurm

import (
	"fmt"
	"slices"
	"testing"

	"gpusweep/internal/api"
	"gpusweep/internal/node"
)

func TestPlanAllocations(t *testing.T) {
	hosts := cluster{"a": true, "b": true, "c": true, "d": true, "drained": false}
	waiting := func(id string, size int) allocation {
		return allocation{pilot: pilot{id: id, state: "PENDING"}, size: size, comment: "any-domain"}
	}
	running := allocation{
		pilot: pilot{id: "1", state: "RUNNING", host: "a,b"}, size: 2, comment: "any-domain", hosts: []string{"a", "b"},
	}
	failed := allocation{pilot: pilot{id: "1", state: "FAILED", host: "a,b"}, size: 2}
	two := node.Allocation{Hosts: 2}
	for name, tc := range map[string]struct {
		existing []allocation
		wanted   []node.Allocation
		present  []string
		want     string
	}{
		"a gang gets one": {
			nil, []node.Allocation{two}, nil, "submit [{2 false [] }], keep map[], cancel []",
		},
		"the older of two keeps waiting": {[]allocation{waiting("10", 2), waiting("9", 2)}, []node.Allocation{two},
			nil, "submit [], keep map[9:[]], cancel [10]"},
		"exclusions are kept up to date": {
			[]allocation{waiting("1", 2)}, []node.Allocation{{Hosts: 2, Exclude: []string{"gone", "a"}}}, nil,
			"submit [], keep map[1:[a]], cancel []",
		},
		"another size will not do": {[]allocation{waiting("1", 3)}, []node.Allocation{two}, nil,
			"submit [{2 false [] }], keep map[], cancel [1]"},
		"nor will scattered hosts": {[]allocation{waiting("1", 2)},
			[]node.Allocation{{Hosts: 2, OneDomain: true}}, nil, "submit [{2 true [] }], keep map[], cancel [1]"},
		"nor any hosts for a probe": {[]allocation{waiting("1", 2)}, []node.Allocation{{Hosts: 2, With: "c"}},
			nil, "submit [{2 false [] c}], keep map[], cancel [1]"},
		"a drained host is not probed": {
			nil, []node.Allocation{{Hosts: 2, With: "drained"}}, nil, "submit [], keep map[], cancel []",
		},
		"pilots are on their way": {
			[]allocation{running}, []node.Allocation{two}, nil, "submit [], keep map[], cancel []",
		},
		"pilots have arrived for another": {[]allocation{running}, []node.Allocation{two}, []string{"a"},
			"submit [{2 false [] }], keep map[], cancel []"},
		"a large gang is not overtaken": {[]allocation{running}, []node.Allocation{{Hosts: 3}, {Hosts: 1}},
			[]string{"a"}, "submit [], keep map[], cancel []"},
		"too few hosts are welcome": {
			nil, []node.Allocation{{Hosts: 4, Exclude: []string{"a", "b"}}}, nil, "submit [], keep map[], cancel []",
		},
		"three have just failed": {
			slices.Repeat([]allocation{failed}, 3), []node.Allocation{two}, nil, "submit [], keep map[], cancel []",
		},
	} {
		c := planAllocations(tc.existing, api.Wanted{Gangs: tc.wanted, Present: tc.present}, hosts, 4)
		if got := fmt.Sprintf("submit %v, keep %v, cancel %v", c.submit, c.keepWaiting, c.cancel); got != tc.want {
			t.Errorf("%s: %s, want %s", name, got, tc.want)
		}
	}
}
