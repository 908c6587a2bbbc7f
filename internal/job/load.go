package job

// A Load is one job's turn on a server that is launched once for several jobs.
//
// The attempt asks for each further load only when the one before has ended. Until its turn, a job
// is simply queued, so it can be cancelled, skipped or added as any other can, and a crash costs
// it nothing.
type Load struct {
	Number int `json:"number" doc:"The load's place on its server, from 1"`
	Job    ID  `json:"job" doc:"The job that the load measures"`
}

// File returns the name under which one of the load's artifacts is kept, such as "j12.result.json".
func (l Load) File(name string) string { return l.Job.String() + "." + name }
