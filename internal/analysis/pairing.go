package analysis

import (
	"cmp"
	"path"
	"slices"
)

// A pair is one point as two sweeps measured it.
type pair struct{ before, after *MeasuredPoint }

// A matching sorts points into pairs, and those without a partner. Each list is in the order of the jobs.
type matching struct {
	pairs                 []pair
	onlyBefore, onlyAfter []*MeasuredPoint
}

// match gives each later point the earlier one that is the same point. Where there are several, as with
// siblings, the pairs with the fewest edits between them are made first.
func match(before, after []*MeasuredPoint) matching {
	byPoint := map[point][]*MeasuredPoint{}
	for _, earlier := range before {
		key := earlier.id.anySetup().anyConfig()
		byPoint[key] = append(byPoint[key], earlier)
	}

	var m matching
	taken := map[*MeasuredPoint]bool{}
	partners := map[*MeasuredPoint]*MeasuredPoint{}
	var offers []offer
	for _, later := range after {
		offers = append(offers, offersTo(later, byPoint[later.id.anySetup().anyConfig()])...)
	}
	slices.SortStableFunc(offers, compareOffers)
	for _, o := range offers {
		if !taken[o.before] && partners[o.after] == nil {
			taken[o.before] = true
			partners[o.after] = o.before
		}
	}
	// A point that was run as its config has it is the baseline of every cell of a later grid.
	for _, later := range after {
		if partners[later] != nil || later.id.variant == "" {
			continue
		}
		if offers := offersTo(later, byPoint[later.id.anySetup().anyConfig().anyVariant()]); len(offers) > 0 {
			partners[later] = slices.MinFunc(offers, compareOffers).before
			taken[partners[later]] = true
		}
	}

	for _, later := range byJob(after) {
		if earlier := partners[later]; earlier != nil {
			m.pairs = append(m.pairs, pair{earlier, later})
		} else {
			m.onlyAfter = append(m.onlyAfter, later)
		}
	}
	m.onlyBefore = slices.DeleteFunc(byJob(before), func(earlier *MeasuredPoint) bool { return taken[earlier] })
	return m
}

func byJob(points []*MeasuredPoint) []*MeasuredPoint {
	return slices.SortedStableFunc(slices.Values(points), func(a, b *MeasuredPoint) int {
		return cmp.Compare(a.Job, b.Job)
	})
}

// An offer is a pair that could be made.
type offer struct {
	pair
	unfitness, edits int
}

// offersTo offers a point those of some earlier measurements of it that are the fittest to be its baseline.
func offersTo(later *MeasuredPoint, candidates []*MeasuredPoint) []offer {
	var offers []offer
	for _, earlier := range candidates {
		// A config may have been renamed. A server's name can be all that tells one engine from another.
		if earlier.Config == later.Config || !IsNamedServer(earlier.Recipe) && !IsNamedServer(later.Recipe) {
			p := pair{earlier, later}
			offers = append(offers, offer{pair: p, unfitness: p.unfitness(), edits: p.edits()})
		}
	}
	if len(offers) == 0 {
		return nil
	}
	least := slices.MinFunc(offers, compareOffers).unfitness
	return slices.DeleteFunc(offers, func(o offer) bool { return o.unfitness > least })
}

// compareOffers puts the likeliest pairs first. Siblings that were all edited alike are paired in the order of
// their jobs.
func compareOffers(a, b offer) int {
	return cmp.Or(
		cmp.Compare(a.unfitness, b.unfitness),
		cmp.Compare(a.edits, b.edits),
		cmp.Compare(a.after.Job, b.after.Job),
		cmp.Compare(b.before.Sweep, a.before.Sweep),
		cmp.Compare(a.before.Job, b.before.Job),
	)
}

// unfitness ranks the earlier point as a baseline of the later. It leaves flags out, since a flagged point must not
// give way to its sibling.
func (p pair) unfitness() int {
	earlier := p.before.Marks().Only(seriesMarks...)
	later := p.after.Marks().Only(seriesMarks...)
	return rank(
		p.before.Config != p.after.Config,
		len(earlier.Only(later...)) < len(earlier),
		!slices.Equal(earlier.Only(conditionMarks...), later.Only(conditionMarks...)),
		earlier.Has(experimentMarks...),
	)
}

// rank orders lists of objections, in which each outweighs all that follow it.
func rank(objections ...bool) (weight int) {
	for _, objection := range objections {
		weight *= 2
		if objection {
			weight++
		}
	}
	return weight
}

// edits measures how far apart the setups of the two points are. A recipe that has moved and kept its name is nearer
// than another recipe.
func (p pair) edits() int {
	if p.before.id.setup == p.after.id.setup {
		return 0
	}
	var changes changeList
	changes.ofSetup(p.before.Point, p.after.Point)
	edits := len(changes)
	for _, recipes := range [][2]string{
		{p.before.Recipe, p.after.Recipe},
		{path.Base(p.before.Recipe), path.Base(p.after.Recipe)},
	} {
		if recipes[0] != recipes[1] {
			edits++
		}
	}
	return edits
}
