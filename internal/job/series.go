package job

// A Series is the results of one point of one config over time, whatever their images and recipes.
type Series struct {
	// Key is a hash of all that the results have in common.
	Key       string
	Config    string
	Model     string
	GPU       string
	Framework string
	// Marks are those that say how the results were made, such as "simulated shortened".
	// Results that differ in them are never compared.
	Marks string
}
