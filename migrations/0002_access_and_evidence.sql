-- +goose Up
CREATE TABLE tokens (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       text NOT NULL,
    role       text NOT NULL,
    scope      text NOT NULL, -- an agent's node, or a launcher's pool
    hash       bytea NOT NULL UNIQUE,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);
CREATE UNIQUE INDEX one_live_token_per_name ON tokens (name) WHERE revoked_at IS NULL;

-- A row is written before its change is made. Status stays 0 if the outcome is unknown.
CREATE TABLE audit (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at     timestamptz NOT NULL DEFAULT now(),
    actor  text NOT NULL,
    source text NOT NULL,
    action text NOT NULL,
    path   text NOT NULL,
    status int NOT NULL DEFAULT 0,
    detail text NOT NULL DEFAULT ''
);

-- Messages from agents that could not be acted on.
CREATE TABLE set_aside (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at     timestamptz NOT NULL DEFAULT now(),
    node   text NOT NULL,
    source text NOT NULL,
    reason text NOT NULL,
    data   bytea NOT NULL
);

CREATE TABLE stage_tallies (
    node    text NOT NULL REFERENCES nodes,
    stage   text NOT NULL,
    count   bigint NOT NULL,
    seconds float8 NOT NULL,
    PRIMARY KEY (node, stage)
);

ALTER TABLE results ADD environment json NOT NULL DEFAULT '{}';
ALTER TABLE attempts ADD reason text NOT NULL DEFAULT '';
ALTER TABLE nodes ADD unshipped bigint NOT NULL DEFAULT 0;

-- The crash matrix is counted from these alone.
CREATE INDEX attempts_failed ON attempts (ended_at) INCLUDE (node, job_id, class, void) WHERE state = 'failed';
CREATE INDEX attempts_outcomes ON attempts (node, ended_at) INCLUDE (job_id, state, class, void) WHERE state IN ('succeeded', 'failed');
CREATE INDEX jobs_work ON jobs (id) INCLUDE (config, traits, image);

-- Housekeeping after a large submission must not hold up dispatch, and no query is planned by these columns.
ALTER TABLE jobs SET (autovacuum_vacuum_cost_delay = 10),
    ALTER point SET STATISTICS 0, ALTER needs SET STATISTICS 0, ALTER placement SET STATISTICS 0;
ALTER TABLE attempts ALTER stages SET STATISTICS 0;

-- The transaction that last changed what dispatch reads of a row, so that a
-- pass need read only what has changed since the one before.
ALTER TABLE attempts ADD changed bigint;
ALTER TABLE nodes ADD changed bigint;
CREATE INDEX attempts_changed ON attempts (changed) WHERE changed IS NOT NULL;
CREATE INDEX nodes_changed ON nodes (changed);

-- +goose StatementBegin
CREATE FUNCTION note_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.changed = pg_current_xact_id()::text::bigint;
    RETURN NEW;
END $$;
-- +goose StatementEnd

CREATE TRIGGER changed BEFORE INSERT OR UPDATE OF state, open, refunded, void, created_at, ended_at ON attempts
    FOR EACH ROW EXECUTE FUNCTION note_change();
CREATE TRIGGER added BEFORE INSERT ON nodes FOR EACH ROW EXECUTE FUNCTION note_change();
CREATE TRIGGER changed BEFORE UPDATE ON nodes FOR EACH ROW
    WHEN ((OLD.pool, OLD.labels, OLD.facts::text, OLD.standing, OLD.online) IS DISTINCT FROM (NEW.pool, NEW.labels, NEW.facts::text, NEW.standing, NEW.online))
    EXECUTE FUNCTION note_change();
