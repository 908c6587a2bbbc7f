package job

// A StoredFile is a stored log or artifact of an attempt.
type StoredFile struct {
	Name string `json:"name" doc:"Its name within the attempt, such as server.log"`
	Size int64  `json:"size" doc:"How many bytes of it are stored"`
}

func (f StoredFile) String() string { return f.Name }
