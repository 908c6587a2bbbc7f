package api

// UnknownParametersHeader lists, in a response, the query parameters that were
// ignored because the route does not have them.
const UnknownParametersHeader = "Gpusweep-Unknown-Parameters"
