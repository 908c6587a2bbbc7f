-- +goose Up

-- An idempotency key belongs to its submitter, so that nobody can take the key of another's run.
ALTER TABLE sweeps DROP CONSTRAINT sweeps_idempotency_key_key, ADD UNIQUE (idempotency_key, submitter);
