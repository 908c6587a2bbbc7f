package load

// Arrivals lets a test know when each request of a run was due.
var Arrivals = arrivals
