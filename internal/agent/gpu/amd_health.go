package gpu

import (
	"cmp"
	"context"
	"strings"

	"github.com/tidwall/gjson"
)

const fixAMDPartitions = "make the GPUs whole with amd-smi set --gpu all --compute-partition SPX"

// amdHealth holds the answers that not every release or host gives. Each is empty if it was refused.
type amdHealth struct {
	partitions, badPages, links amdAnswer
}

func askAMDHealth(ctx context.Context) (health amdHealth, _ error) {
	questions := []struct {
		answer     *amdAnswer
		subcommand string
		options    []string
	}{
		{&health.partitions, "static", []string{"--partition"}},
		{&health.badPages, "bad-pages", nil},
		{&health.links, "xgmi", []string{"--link-status"}},
	}
	for _, question := range questions {
		answer, err := askAMD(ctx, question.subcommand, question.options...)
		if err != nil && !refused(err) {
			return amdHealth{}, err
		}
		*question.answer = answer
	}
	return health, nil
}

func (d *Device) readAMDHealth(health amdHealth) {
	d.checkPartition(health.partitions.gpu(d.Index).Get("partition"))
	d.checkBadPages(health.badPages.gpu(d.Index))
	d.checkLinks(linkStates(health.links.document, d.Index))
}

func (d *Device) checkPartition(partition gjson.Result) {
	// The field's name differs by release.
	mode := cmp.Or(partition.Get("accelerator_partition").String(), partition.Get("compute_partition").String())
	switch {
	case mode == "SPX":
		d.Partitioning = Whole
	case strings.HasSuffix(mode, "PX"): // DPX, TPX, QPX or CPX
		d.Partitioning = mode
		d.fail(TopicMode, fixAMDPartitions, "is partitioned as %s", mode)
	}
}

// checkBadPages passes over retired pages, which are repairs that have been made.
func (d *Device) checkBadPages(pages gjson.Result) {
	// One page is an object and several are a list. For none, there is a sentence.
	hasPages := func(kind string) bool {
		return pages.Get(kind).IsObject() || pages.Get(kind+".0").IsObject()
	}
	if hasPages("un_res") {
		d.fail(TopicECC, "reboot; if the pages stay, have the GPU replaced",
			"has bad pages of memory that cannot be retired")
	}
	if hasPages("pending") {
		d.fail(TopicECC, fixReset, "has bad pages of memory that await retirement")
	}
}

// checkLinks takes a letter for each XGMI link: U for up, D for down and X for disabled.
// A virtual machine, which cannot see the links, may give them all as down.
func (d *Device) checkLinks(states []gjson.Result) {
	count := map[string]int{}
	for _, state := range states {
		count[state.String()]++
	}
	if count["D"] > 0 && count["U"] > 0 {
		const fix = "reset all the GPUs or power-cycle the host; if a link stays down, have the baseboard looked at"
		d.fail(TopicFabric, fix, "has %d of its %d XGMI links down", count["D"], count["D"]+count["U"])
	}
}

// linkStates finds a GPU's list of link states, which each release puts at another depth.
func linkStates(document gjson.Result, index int) []gjson.Result {
	if !document.IsObject() && !document.IsArray() {
		return nil
	}
	gpu, states := document.Get("gpu"), document.Get("link_status")
	if gpu.Exists() && int(gpu.Int()) == index && states.Get("0").Type == gjson.String {
		return states.Array()
	}
	var found []gjson.Result
	document.ForEach(func(_, child gjson.Result) bool {
		found = linkStates(child, index)
		return found == nil
	})
	return found
}
