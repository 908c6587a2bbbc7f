-- +goose Up

-- The orchestrator fills in the fingerprints of earlier failures in the background.
ALTER TABLE attempts ADD fingerprint text NOT NULL DEFAULT '';
CREATE INDEX attempts_without_fingerprint ON attempts (seq) WHERE state = 'failed' AND fingerprint = '';

-- A removed node is no longer one of the fleet, but its attempts, results and events stay.
ALTER TABLE nodes ADD removed boolean NOT NULL DEFAULT false;
CREATE TRIGGER removed BEFORE UPDATE ON nodes FOR EACH ROW
    WHEN (OLD.removed <> NEW.removed) EXECUTE FUNCTION note_change();
