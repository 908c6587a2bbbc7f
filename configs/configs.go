// Package configs embeds the default recipes and failure signatures, and the
// example sweeps.
package configs

import (
	"embed"
	"io/fs"
)

// FS holds this directory.
//
//go:embed recipes sweeps runners.yaml
var FS embed.FS

// Recipes is the built-in recipe library.
func Recipes() fs.FS {
	dir, _ := fs.Sub(FS, "recipes") // a valid constant path
	return dir
}

// Signatures is the built-in catalog of failures.
//
//go:embed signatures.yaml
var Signatures string
