package bus

import "gpusweep/internal/tree"

// Objects is the request by which an agent fetches a tree. Knowing an object's hash is what entitles it to the object.
var Objects = Method[ObjectQuery, ObjectPack]{name: "objects"}

const (
	// MaxObjectQuery is the most hashes in an ObjectQuery.
	MaxObjectQuery = 1000
	// MaxObjectPack is the most bytes of objects in an ObjectPack. It is no less
	// than tree.MaxObject, and fits in a NATS message even if it does not compress.
	MaxObjectPack = 640 << 10
)

// An ObjectQuery asks for some objects of a tree.
type ObjectQuery struct {
	Hashes []tree.Hash `json:"hashes"`
}

// An ObjectPack has as many of the objects as fit. It is empty only if none of them is stored.
type ObjectPack struct {
	Pack []byte `json:"pack"`
}
