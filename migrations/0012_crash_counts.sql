-- +goose Up

-- The Crashes page counts attempts by their jobs' configs and traits, which never change. Looking
-- each job up took most of that page's time, so an attempt has a copy of both.
ALTER TABLE attempts ADD job_config text NOT NULL DEFAULT '', ADD job_traits text NOT NULL DEFAULT '';
DROP INDEX attempts_failed, attempts_outcomes;
UPDATE attempts a SET job_config = j.config, job_traits = j.traits FROM jobs j WHERE j.id = a.job_id;

-- +goose StatementBegin
CREATE FUNCTION copy_from_job() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    SELECT config, traits INTO NEW.job_config, NEW.job_traits FROM jobs WHERE id = NEW.job_id;
    RETURN NEW;
END $$;
-- +goose StatementEnd
CREATE TRIGGER copy_from_job BEFORE INSERT OR UPDATE OF job_id ON attempts FOR EACH ROW EXECUTE FUNCTION copy_from_job();

-- These cover all that the page reads.
CREATE INDEX attempts_failed ON attempts (ended_at)
    INCLUDE (seq, node, job_id, job_config, job_traits, purpose, class, fingerprint, void) WHERE state = 'failed';
CREATE INDEX attempts_outcomes ON attempts (node, ended_at)
    INCLUDE (job_id, job_config, job_traits, purpose, state, class, fingerprint, void) WHERE state IN ('succeeded', 'failed');
