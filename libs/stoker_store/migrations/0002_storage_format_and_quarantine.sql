-- Oldest compatible schema: 1 (release a14ca22), for as long as storage.write_format is 1.

-- One row: the format in which every service writes blobs (core/write_format.py).
CREATE TABLE storage (
    singleton    boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    write_format integer NOT NULL
);
INSERT INTO storage (write_format) VALUES (1);

-- The newest format that the lease's service can read. Release a14ca22 leaves the default.
ALTER TABLE leases ADD COLUMN max_format integer NOT NULL DEFAULT 1;

-- An old service that was frozen or cut off while the format rose must not come back to work.
CREATE FUNCTION refuse_outdated_service() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    written integer;
BEGIN
    SELECT write_format INTO written FROM storage FOR SHARE;
    IF NEW.max_format < written THEN
        RAISE EXCEPTION 'the database has storage format %, but this Stoker knows only %: upgrade Stoker',
            written, NEW.max_format;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER leases_format BEFORE INSERT ON leases FOR EACH ROW EXECUTE FUNCTION refuse_outdated_service();

-- The stack's tags, timeout_minutes and rollback before this revision was sent, for a rollback to return to.
ALTER TABLE revisions ADD COLUMN earlier_options jsonb;
-- The same three as this revision set them, for a retry after a rollback.
ALTER TABLE revisions ADD COLUMN options jsonb;

-- Why planners cannot load or step the tree. The next step that is stored clears it.
ALTER TABLE roots ADD COLUMN quarantine_reason text;
CREATE INDEX roots_quarantined ON roots (id) WHERE quarantine_reason IS NOT NULL;

-- For a tree that may kill planners (planner/quarantine.py): how many have died with it, when it was last
-- loaded as a suspect, and its last_operation at that time.
ALTER TABLE roots
    ADD COLUMN planner_losses integer NOT NULL DEFAULT 0,
    ADD COLUMN tried_at float8 NOT NULL DEFAULT 0,
    ADD COLUMN tried_operation bigint NOT NULL DEFAULT 0;

-- For a root that was imported (api/imports.py): its id in Heat, how far the move is, what `stoker import`
-- noted about it as JSON, and whether it was imported without credentials.
ALTER TABLE roots
    ADD COLUMN origin text COLLATE "C",
    ADD COLUMN import_state text,
    ADD COLUMN import_notes text,
    ADD COLUMN awaits_credentials boolean NOT NULL DEFAULT false;
CREATE UNIQUE INDEX roots_live_origin ON roots (origin) WHERE origin IS NOT NULL AND deleted_at IS NULL;
CREATE INDEX roots_origin ON roots (origin, id) WHERE origin IS NOT NULL;
