-- +goose Up

-- A session is a browser that has signed in. Its cookie is a secret of its own, so that signing out ends it.
CREATE TABLE sessions (
    hash       bytea PRIMARY KEY,
    token_id   bigint NOT NULL REFERENCES tokens ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);
