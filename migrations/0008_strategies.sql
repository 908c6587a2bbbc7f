-- +goose Up

ALTER TABLE sweeps
    -- The question that the sweep searches for the answer to, if it has one.
    ADD strategy json,
    -- The search may yet add or release jobs, so the sweep has not ended even if they all have.
    ADD deciding boolean NOT NULL DEFAULT false,
    -- If set, the state that the sweep ends in, whatever its jobs' are. A cancelled search decides nothing more.
    ADD outcome  text NOT NULL DEFAULT '',
    -- The search must decide although none of its jobs has ended, because it is new or was retried.
    ADD due      boolean NOT NULL DEFAULT false;
CREATE INDEX sweeps_due ON sweeps (id) WHERE due;

ALTER TABLE jobs
    DROP CONSTRAINT jobs_state_check,
    ADD CHECK (state IN ('queued', 'running', 'succeeded', 'failed', 'cancelled', 'skipped')),
    ADD variant   jsonb,
    ADD repeat    int NOT NULL DEFAULT 0,
    ADD estimate  jsonb,
    -- The job belongs to a search, which has yet to choose it if it is deferred.
    ADD searched  boolean NOT NULL DEFAULT false,
    ADD deferred  boolean NOT NULL DEFAULT false,
    ADD why       text NOT NULL DEFAULT '',
    -- Names a job that a search added, so that it cannot be added twice.
    ADD key       text,
    -- The job whose failure cancelled this one, or 0.
    ADD halted_by bigint NOT NULL DEFAULT 0,
    -- The end of the job that its sweep's strategy has acted on, or ''.
    ADD seen      text NOT NULL DEFAULT '';

UPDATE jobs SET seen = state WHERE halted AND state NOT IN ('queued', 'running');
UPDATE jobs j SET halted_by = cause.id FROM jobs cause
WHERE j.state = 'cancelled' AND cause.sweep_id = j.sweep_id AND cause.halted AND cause.state = 'failed'
    AND j.reason IN ('fail-fast: j' || cause.id || ' failed', 'the canary, j' || cause.id || ', did not succeed');

DROP INDEX jobs_halting;
ALTER TABLE jobs DROP halted,
    -- The job has ended, or come back to life, in a way that its sweep's strategy has yet to act on.
    ADD news boolean NOT NULL GENERATED ALWAYS AS (CASE
        WHEN canary OR searched THEN seen <> CASE WHEN state IN ('queued', 'running') THEN '' ELSE state END
        ELSE family <> '' AND (seen = 'failed') <> (state = 'failed') END) STORED;
CREATE INDEX jobs_news ON jobs (sweep_id) WHERE news;
CREATE UNIQUE INDEX jobs_by_key ON jobs (sweep_id, key) WHERE key IS NOT NULL;
CREATE INDEX jobs_passed_by_config ON jobs (config, runner, id DESC) WHERE state = 'succeeded' AND reuses IS NULL;
