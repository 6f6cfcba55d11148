-- Oldest compatible schema: 1 (release a14ca22), for as long as storage.write_format is 1.

-- The audit trail (api/audit.py). A row is never changed, and holds nothing secret.
-- No column here may be named root_id: every release's retention deletes such rows with their tree.
CREATE TABLE audit_records (
    id              uuid PRIMARY KEY,
    at              float8 NOT NULL,
    project         text COLLATE "C" NOT NULL,  -- in which the request acted
    action          text COLLATE "C" NOT NULL,
    outcome         text NOT NULL,
    username        text COLLATE "C" NOT NULL,
    user_project    text NOT NULL,
    roles           text[] NOT NULL,
    authentication  text NOT NULL,
    token_id        text,
    address         text NOT NULL,
    user_agent      text NOT NULL,
    request_id      text NOT NULL,
    stack_id        text COLLATE "C",
    stack_name      text COLLATE "C",
    root_stack_id   text COLLATE "C",
    root_stack_name text COLLATE "C",
    details         json NOT NULL
);
CREATE INDEX audit_records_time ON audit_records (at, id);
CREATE INDEX audit_records_project ON audit_records (project, at, id);
CREATE INDEX audit_records_root_id ON audit_records (root_stack_id);
CREATE INDEX audit_records_root_name ON audit_records (root_stack_name, project);
CREATE INDEX audit_records_nested_id ON audit_records (stack_id) WHERE stack_id <> root_stack_id;
CREATE INDEX audit_records_nested_name ON audit_records (stack_name) WHERE stack_id <> root_stack_id;

-- The records that the bus has not acknowledged (maintenance/audit_outbox.py).
CREATE TABLE audit_outbox (
    number    bigserial PRIMARY KEY,
    record_id uuid NOT NULL UNIQUE,
    project   text COLLATE "C" NOT NULL,
    sequence  bigint  -- its position in the project's stream, once a reaper has given it one
);
CREATE INDEX audit_outbox_project ON audit_outbox (project, number);
CREATE INDEX audit_outbox_sequence ON audit_outbox (project, sequence) WHERE sequence IS NOT NULL;

-- One row for each project that has had a record. Only reapers write it.
CREATE TABLE audit_streams (
    project       text COLLATE "C" PRIMARY KEY,
    last_sequence bigint NOT NULL DEFAULT 0,
    claimed_until float8 NOT NULL  -- other reapers leave the project alone until then
);
