package recipes

// A Port says which of InferenceX's files a recipe was written from.
type Port struct {
	// Script is the path of the script that the recipe takes the place of.
	Script string
	// Versions has the start of the SHA-256 of the script and of each file that it read, by path.
	// For a submodule, it has the start of the commit.
	Versions map[string]string
}

// Ports returns what the recipe is recorded to have been ported from. No recipe has a record yet.
func (r *Recipe) Ports() []Port { return nil }
