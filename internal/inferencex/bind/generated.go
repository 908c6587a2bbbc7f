package bind

// GeneratedDir is where a request's copies have the recipes that infx generate has bound. No checkout has it.
const GeneratedDir = "@bound/"

// takeGenerated takes a recipe that InferenceX has bound itself. Its acceptance is that of a load at one concurrency.
func (b *binding) takeGenerated() error {
	b.Name = b.point.SrtRecipe
	recipe, err := b.need(b.Name)
	if err != nil {
		return err
	}
	b.tree = clone(recipe.tree)
	if b.point.EvalOnly || b.point.RunEval {
		return b.errorf(nil, "infx generate binds recipes for loads only, so this one cannot run an eval")
	}
	if !b.point.Multinode() {
		conc := at(b.tree, "benchmark", "env", "CONC")
		if conc != nil && conc.Value != number(b.point.Conc).Value {
			return b.errorf(conc, "the recipe was bound for concurrency %s, not %d", conc.Value, b.point.Conc)
		}
	}
	b.bindModel() // --image may have changed the point's
	return nil
}
