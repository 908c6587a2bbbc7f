-- +goose Up

-- What a queued job waits for besides a node: its sweep's canary, the choice of its sweep's search, or both.
ALTER TABLE jobs ADD held_for text[] NOT NULL DEFAULT '{}' CHECK (held_for <@ '{canary,search}');
UPDATE jobs
SET held_for = array_remove(ARRAY[CASE WHEN waits THEN 'canary' END, CASE WHEN deferred THEN 'search' END], NULL)
WHERE waits OR deferred;
ALTER TABLE jobs DROP waits, DROP deferred;

ALTER TABLE jobs RENAME news TO needs_decision;
ALTER INDEX jobs_news RENAME TO jobs_needing_decision;

ALTER TABLE hearing RENAME TO uptime;
