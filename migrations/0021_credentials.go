package migrations

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"

	"gpusweep/internal/credential"
)

// listCredentials lists the credentials that sweeps and schedules were submitted with before those were refused,
// so that the orchestrator can mask them. The rows keep them, since queued jobs need them to run.
// It searches with the program's own code, since what is masked should be what is refused.
func listCredentials(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, `CREATE TABLE submitted_credentials (name text NOT NULL, value text NOT NULL)`)
	if err != nil {
		return err
	}
	found, err := submittedCredentials(ctx, tx)
	if err != nil {
		return err
	}
	for _, c := range found {
		if _, err := tx.ExecContext(ctx, `INSERT INTO submitted_credentials VALUES ($1, $2)`, c.Name, c.Value); err != nil {
			return err
		}
	}
	return nil
}

func submittedCredentials(ctx context.Context, tx *sql.Tx) ([]credential.Credential, error) {
	rows, err := tx.QueryContext(ctx, `
		SELECT 's' || id, request FROM sweeps WHERE request <> '' UNION ALL SELECT name, request FROM schedules`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	found := map[credential.Credential]bool{}
	for rows.Next() {
		var name string
		var packed []byte
		if err := rows.Scan(&name, &packed); err != nil {
			return nil, err
		}
		var req request21
		data, err := zstd.DecodeTo(nil, packed)
		if err == nil {
			err = json.Unmarshal(data, &req)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the request of %s: %w", name, err)
		}
		for _, c := range req.credentials() {
			if !strings.ContainsRune(c.Value, 0) && utf8.ValidString(c.Value) { // no plan could have stored any other
				found[credential.Credential{Name: c.Name, Value: c.Value}] = true
			}
		}
	}
	return slices.Collect(maps.Keys(found)), rows.Err()
}

// request21 is the parts of a stored request that its plans and labels are made from.
type request21 struct {
	Env   map[string]string `json:"env"`
	Flags map[string]string `json:"flags"`
	Vary  []struct {
		Name   string   `json:"name"`
		Values []string `json:"values"`
	} `json:"vary"`
	Image   string   `json:"image"`
	Traces  string   `json:"traces"`
	Link    string   `json:"link"`
	Masters []file21 `json:"masters"`
	Recipes []file21 `json:"recipes"`
	Copies  []struct {
		Path    string `json:"path"`
		Content []byte `json:"content"`
	} `json:"copies"`
}

type file21 struct {
	Name    string `json:"name"`
	Content string `json:"content"`
}

func (r request21) credentials() []credential.Credential {
	found := slices.Concat(credential.InText(r.Image), credential.InText(r.Traces), credential.InText(r.Link))
	for _, settings := range []map[string]string{r.Env, r.Flags} {
		for name, value := range settings {
			found = append(found, credential.InSetting(name, value)...)
		}
	}
	for _, axis := range r.Vary {
		for _, value := range axis.Values {
			found = append(found, credential.InSetting(axis.Name, value)...)
		}
	}
	files := slices.Concat(r.Masters, r.Recipes)
	for _, file := range r.Copies {
		files = append(files, file21{Name: file.Path, Content: string(file.Content)})
	}
	for _, file := range files {
		found = append(found, credential.InFile(file.Name, file.Content)...)
	}
	return found
}
