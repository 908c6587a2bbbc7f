package submission

import (
	"gpusweep/internal/analysis"
	"gpusweep/internal/inferencex"
	"gpusweep/internal/request"
	"gpusweep/internal/yamlfile"
)

// An armName identifies a search-space entry across edits to its image or its recipe.
type armName struct {
	config, arm string
}

func armNameOf(row inferencex.Row) armName {
	return armName{config: row.Config, arm: analysis.ArmName(row.AsPoint(), nil)}
}

// LostArms warns of the arms that the selection had in the base master files
// and has no longer. Without its baseline, a new arm has nothing to be compared with.
func (req *Draft) LostArms() (yamlfile.Problems, error) {
	if len(req.BaseMasters) == 0 {
		return nil, nil
	}
	// A changelog can select a part of a config, so it is left out.
	head := Draft{Request: request.Request{Masters: req.Masters, Runners: req.Runners, Selection: req.Selection}}
	head.SkipUnsupported = true // what is wrong with a config is not for this rule to report
	headRows, _, err := head.Expand()
	if err != nil {
		return nil, err
	}
	base := head
	base.Masters = req.BaseMasters
	base.Selection.ConfigKeys = nil // naming a config that is new would be an error in the base
	baseRows, _, err := base.Expand()
	if err != nil {
		return nil, err
	}

	keptArms := map[armName]bool{}
	selectedConfigs := map[string]bool{}
	for _, row := range headRows {
		keptArms[armNameOf(row)] = true
		selectedConfigs[row.Config] = true
	}
	var warnings yamlfile.Problems
	for _, row := range baseRows {
		selected := len(req.Selection.ConfigKeys) == 0 || selectedConfigs[row.Config]
		if selected && !keptArms[armNameOf(row)] {
			warnings.Addf(row.Pos, "lost-arm: %s no longer has %s; keep it as a baseline, unless it is meant to go",
				row.Config, armNameOf(row).arm)
		}
	}
	return warnings, nil
}
