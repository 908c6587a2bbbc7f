package submission

import (
	"gpusweep/internal/sweep"
	"gpusweep/internal/yamlfile"
)

// LostArms warns of the arms that the selection had in the base master files
// and has no longer. Without its baseline, a new arm has nothing to be compared with.
func (req *Request) LostArms() (warnings yamlfile.Problems, _ error) {
	if len(req.BaseMasters) == 0 {
		return nil, nil
	}
	// A changelog can select a part of a config, so it is left out.
	now, _, err := (&Request{Masters: req.Masters, Runners: req.Runners, Selection: req.Selection}).Expand()
	if err != nil {
		return nil, err
	}
	earlier := Request{Masters: req.BaseMasters, Runners: req.Runners, Selection: req.Selection}
	earlier.Selection.ConfigKeys = nil // a new key is not in the base
	before, _, err := earlier.Expand()
	arm := func(r sweep.Row) [3]string { return [3]string{r.Config, r.Shape(), r.SpecDecoding} }
	kept, selected := map[[3]string]bool{}, map[string]bool{}
	for _, r := range now {
		kept[arm(r)], selected[r.Config] = true, true
	}
	for _, r := range before {
		if !kept[arm(r)] && !r.Multinode() && (selected[r.Config] || len(req.Selection.ConfigKeys) == 0) {
			warnings.Addf(r.Pos, "lost-arm: %s no longer has %s; keep it as a baseline, unless it is meant to go", r.Config, r.Shape())
		}
	}
	return warnings, err
}
