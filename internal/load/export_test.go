package load

// FreeArrivals lets a test know when each request of a run was due.
var FreeArrivals = freeArrivals
