// Package migrations is the schema's history. A released migration is never edited.
package migrations

import "embed"

// FS holds the numbered SQL files.
//
//go:embed *.sql
var FS embed.FS
