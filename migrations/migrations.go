// Package migrations embeds the schema's history. A released file is never edited.
package migrations

import "embed"

// FS holds the numbered SQL files.
//
//go:embed *.sql
var FS embed.FS
