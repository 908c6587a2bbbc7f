package migrations

import (
	"database/sql"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pressly/goose/v3"

	"gpusweep/internal/testrig"
	"gpusweep/internal/testrig/pgtest"
)

func TestSubmittedCredentialsAreListed(t *testing.T) {
	t.Parallel()
	db, err := sql.Open("pgx", pgtest.NewDatabase(t))
	testrig.Check(t, err)
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, inSQL)
	testrig.Check(t, err)
	_, err = provider.UpTo(t.Context(), 12)
	testrig.Check(t, err)
	sweep := zstd.EncodeTo(nil, []byte(`{
		"env": {"HF_TOKEN": "in-env", "TOKENIZERS_PARALLELISM": "false"}, "flags": {"api-key": "in-flag"},
		"vary": [{"name": "env.HF_TOKEN", "values": ["in-env", "varied"]}],
		"recipes": [{"name": "m.yaml", "content": "env: {DB_PASSWORD: in-recipe}"}]}`))
	_, err = db.ExecContext(t.Context(), `
		INSERT INTO sweeps (request_hash, description, submitter, link, commit, request) VALUES ('', '', '', '', '', $1)`,
		sweep)
	testrig.Check(t, err)
	_, err = db.ExecContext(t.Context(), `
		INSERT INTO schedules (name, cron, zone, description, request, owner, needs_token)
		VALUES ('nightly', '@daily', 'UTC', '', $1, '', false)`,
		zstd.EncodeTo(nil, []byte(`{"env": {"HTTPS_PROXY": "http://me:scheduled@proxy"}}`)))
	testrig.Check(t, err)

	testrig.Check(t, Up(t.Context(), db))

	var got string
	testrig.Check(t, db.QueryRowContext(t.Context(),
		`SELECT string_agg(name || '=' || value, ' ' ORDER BY value) FROM submitted_credentials`).Scan(&got))
	if want := "HF_TOKEN=in-env api-key=in-flag DB_PASSWORD=in-recipe http=scheduled HF_TOKEN=varied"; got != want {
		t.Errorf("listed %s, want %s", got, want)
	}
}
