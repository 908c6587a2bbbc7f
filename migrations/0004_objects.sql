-- +goose Up

-- The directory listings and file chunks of the checkouts that travel with sweeps, by SHA-256.
CREATE TABLE objects (
    hash    text COLLATE "C" PRIMARY KEY,
    size    int NOT NULL,                    -- before compression
    data    bytea NOT NULL,                  -- compressed with zstd
    kept    boolean NOT NULL DEFAULT false,  -- a sweep's tree has it
    used_at timestamptz NOT NULL DEFAULT now()
);
ALTER TABLE objects ALTER data SET STORAGE EXTERNAL; -- it is compressed already
CREATE INDEX objects_unkept ON objects (used_at) WHERE NOT kept;
