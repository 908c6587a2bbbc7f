package fleet

import "gpusweep/internal/job"

// An Order is an operator's decision about a node or a pool.
type Order struct {
	Reason string    `json:"reason" minLength:"1" maxLength:"500" doc:"Why the order is given"`
	By     string    `json:"by,omitempty" maxLength:"200" doc:"Who gives it; with authentication, the token's name is used instead"`
	Trait  job.Trait `json:"trait,omitempty" enum:"kv-offload,spec-decoding,kv-transfer,wide" doc:"Absent means all work"`
	// Exact tells the case that covers all work from every case, which an order without a trait otherwise means.
	Exact bool `json:"exact,omitempty" doc:"Without a trait, lift only what covers all work, and leave what is for one trait"`
	// Force makes a release skip probation.
	Force bool `json:"force,omitempty" doc:"Release without probation"`
}
