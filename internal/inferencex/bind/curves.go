package bind

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpusweep/internal/yamlfile"
)

const (
	curvesDir  = "infx/golden_al_distribution/"
	identities = curvesDir + "identities.yaml"
)

// goldenLength returns the mean acceptance length that the checkout has measured for the point's model and a drafting.
func (b *binding) goldenLength(d *drafting) (float64, error) {
	name, err := b.curveName(d)
	if err != nil {
		return 0, err
	}
	curve, err := b.need(curvesDir + name + ".yaml")
	if err != nil {
		return 0, fmt.Errorf("reading the acceptance curve of %s: %w"+wayRound, b.Name, err)
	}
	var models []*yaml.Node
	for pair := range slices.Chunk(curve.tree.Content, 2) {
		if lengths := at(pair[1], "thinking_on"); lengths != nil {
			models = append(models, lengths)
		}
	}
	pos := yamlfile.Pos{File: curve.Path}
	if len(models) != 1 {
		return 0, pos.Errorf("expected one model with thinking_on lengths, and found %d"+wayRound, len(models))
	}
	length, err := strconv.ParseFloat(textAt(models[0], strconv.Itoa(d.tokens)), 64)
	if err != nil || !(length >= 1 && length <= float64(d.tokens+1)) {
		return 0, pos.Errorf("thinking_on has no acceptance length from 1 to %d for the %d draft tokens of %s",
			d.tokens+1, d.tokens, b.Name)
	}
	return length, nil
}

// curveName returns the curve whose select block asks the most of a drafting, and gets it.
func (b *binding) curveName(d *drafting) (string, error) {
	index, err := b.use(identities)
	if err != nil {
		return "", err
	}
	traits := d.traits(b.point.ModelPrefix)
	if index == nil {
		return unlistedCurve(b.point.ModelPrefix, traits), nil
	}
	pos := yamlfile.Pos{File: identities}
	isModel := func(n *yaml.Node) bool { return n.Value == b.point.ModelPrefix }
	var best []string
	most := 0
	for pair := range slices.Chunk(index.tree.Content, 2) {
		block := at(pair[1], "select")
		prefixes := at(block, "model_prefixes")
		if prefixes == nil || !slices.ContainsFunc(prefixes.Content, isModel) ||
			textAt(block, "method") != traits["method"] {
			continue
		}
		asked, met := 0, 0
		for condition := range slices.Chunk(block.Content, 2) {
			key := condition[0]
			if key.Value == "model_prefixes" || at(condition[1]) == nil {
				continue
			}
			has, known := traits[key.Value]
			if !known {
				pos.Line = key.Line
				return "", pos.Errorf("curves are not known to be selected by %q"+wayRound, key.Value)
			}
			asked++
			if has == condition[1].Value {
				met++
			}
		}
		switch {
		case met < asked || met < most:
		case met == most:
			best = append(best, pair[0].Value)
		default:
			best, most = []string{pair[0].Value}, met
		}
	}
	switch len(best) {
	case 0:
		return "", pos.Errorf("no acceptance curve is for %s with the %s drafts of %s"+wayRound,
			b.point.ModelPrefix, traits["method"], b.Name)
	case 1:
		return best[0], nil
	}
	return "", pos.Errorf("the acceptance curves %s fit %s equally well", strings.Join(best, " and "), b.Name)
}

// unlistedCurve names a curve as checkouts did before they had a list of identities.
func unlistedCurve(modelPrefix string, traits map[string]string) string {
	name := modelPrefix + "_" + traits["method"]
	switch {
	case slices.Contains([]string{"dsv4_dspark", "dsv4dspark_dspark", "dsv4dsparkprob_dspark"}, name):
		return "dsv4-pro-0813-dspark"
	case name == "minimaxm3_eagle3" && traits["draft_family"] == "gqa":
		return name + "_gqa"
	case name == "kimik3_dspark" && traits["draft_sample"] == "probabilistic":
		return name + "_probabilistic_sample_method_block_rejection_sample_method"
	}
	return name
}
