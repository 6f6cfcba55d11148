-- Conventions that code relies on:
--   * Times are seconds since the epoch.
--   * Every bytea column is an encrypted blob, and is listed in formats/blob_columns.py.
--   * Text columns beside a blob are copies for queries, with NUL and lone surrogates replaced.
--   * Rows with a root_id are deleted with their tree (maintenance/retention.py); records are the exception.
-- There are no foreign keys: they would add a look-up and a lock to each write of the hot path.

CREATE FUNCTION epoch() RETURNS float8 LANGUAGE sql VOLATILE
    AS $$ SELECT date_part('epoch', clock_timestamp()) $$;

-- One tree of stacks. Its row lock orders the API's commands and the planner's steps.
CREATE TABLE roots (
    id             text COLLATE "C" PRIMARY KEY,
    project        text COLLATE "C" NOT NULL,
    name           text COLLATE "C" NOT NULL,
    created_at     float8 NOT NULL DEFAULT epoch(),
    -- Written by the API.
    accepted       bigint NOT NULL DEFAULT 0,       -- the number of the last command that it accepted
    last_operation bigint NOT NULL DEFAULT 0,       -- the last command that starts an operation on the root
    last_revision  integer NOT NULL DEFAULT 0,
    deleting       boolean NOT NULL DEFAULT false,  -- a delete has been accepted
    credentials    bytea,
    username       text,                            -- who created it
    -- Written by the planner.
    owner          bigint,                          -- its lease
    version        bigint NOT NULL DEFAULT 0,       -- the fence: each step and each new owner adds one
    taken          bigint NOT NULL DEFAULT 0,       -- the number of the last command that it read
    sequence       bigint NOT NULL DEFAULT 0,       -- the number of the last event
    published      bigint NOT NULL DEFAULT 0,       -- the last event that the bus has acknowledged
    working        boolean NOT NULL DEFAULT false,
    good_revision  integer NOT NULL DEFAULT 0,
    revisions      integer[] NOT NULL DEFAULT '{}', -- those that the tree still needs
    wake_at        float8,
    deleted_at     float8,
    progress       bytea,                           -- RootState
    active         boolean GENERATED ALWAYS AS
        (working OR accepted > taken OR published < sequence OR wake_at IS NOT NULL) STORED
) WITH (fillfactor = 70);
CREATE UNIQUE INDEX roots_name ON roots (project, name) WHERE deleted_at IS NULL;
CREATE INDEX roots_active ON roots (owner) WHERE active;
CREATE INDEX roots_deleted ON roots (deleted_at) WHERE deleted_at IS NOT NULL;

CREATE TABLE stacks (
    id                text COLLATE "C" PRIMARY KEY,
    root_id           text COLLATE "C" NOT NULL,
    project           text COLLATE "C" NOT NULL,
    -- Written by the planner, once the API has inserted the root's row.
    name              text COLLATE "C" NOT NULL,
    parent_id         text COLLATE "C",
    parent_resource   text COLLATE "C",
    path              text COLLATE "C" NOT NULL DEFAULT '',
    depth             integer NOT NULL DEFAULT 0,
    created_at        float8 NOT NULL,
    updated_at        float8,
    deleted_at        float8,
    action            text NOT NULL DEFAULT 'INIT',
    status            text NOT NULL DEFAULT 'COMPLETE',
    reason            text NOT NULL DEFAULT '',
    description       text NOT NULL DEFAULT '',
    revision          integer NOT NULL DEFAULT 0,
    body              bytea,                        -- null until the planner's first step
    -- Written by the API.
    accepted          bigint NOT NULL DEFAULT 0,    -- the last command that starts an operation on it
    accepted_action   text,
    accepted_revision integer,
    accepted_at       float8,
    tags              text[],
    timeout_minutes   integer,
    rollback          boolean NOT NULL DEFAULT false
);
CREATE INDEX stacks_root ON stacks (root_id);
CREATE INDEX stacks_listed ON stacks (project, created_at, id) WHERE parent_id IS NULL;
CREATE INDEX stacks_by_name ON stacks (project, name, created_at, id) WHERE parent_id IS NULL;
CREATE INDEX stacks_parent ON stacks (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX stacks_nested_name ON stacks (hashtext(name)) WHERE parent_id IS NOT NULL;

CREATE TABLE revisions (
    root_id    text COLLATE "C" NOT NULL,
    number     integer NOT NULL,
    stack_id   text COLLATE "C" NOT NULL,           -- the stack that it was sent to
    created_at float8 NOT NULL DEFAULT epoch(),
    kind       text NOT NULL DEFAULT 'update',      -- or create, adopt, retry, rollback
    username   text,
    reorders   boolean NOT NULL DEFAULT false,      -- it may ask for delete_first
    body       bytea NOT NULL,                      -- Bundle.to_json()
    PRIMARY KEY (root_id, number)
);

CREATE TABLE commands (
    root_id    text COLLATE "C" NOT NULL,
    number     bigint NOT NULL,
    kind       text NOT NULL,
    stack_id   text COLLATE "C" NOT NULL,
    revision   integer,
    created_at float8 NOT NULL DEFAULT epoch(),
    body       bytea NOT NULL,
    PRIMARY KEY (root_id, number)
);

CREATE TABLE resources (
    root_id     text COLLATE "C" NOT NULL,
    id          bigint NOT NULL,
    stack_id    text COLLATE "C" NOT NULL,
    name        text COLLATE "C" NOT NULL,
    path        text COLLATE "C" NOT NULL,
    type        text COLLATE "C" NOT NULL,
    action      text NOT NULL,
    status      text NOT NULL,
    physical_id text COLLATE "C",
    nested_id   text COLLATE "C",
    retired     bigint NOT NULL,
    reason      text NOT NULL,
    hook        text,
    depends_on  text NOT NULL,                      -- a JSON list of names
    body        bytea NOT NULL,
    PRIMARY KEY (root_id, id)
);
CREATE INDEX resources_name ON resources (stack_id, name);
-- By hash, because an id may be longer than an index entry.
CREATE INDEX resources_physical ON resources (hashtext(physical_id)) WHERE physical_id IS NOT NULL;

CREATE TABLE events (
    root_id     text COLLATE "C" NOT NULL,
    sequence    bigint NOT NULL,
    at          float8 NOT NULL,
    kind        text NOT NULL,
    stack_id    text COLLATE "C" NOT NULL,
    stack_name  text NOT NULL,
    name        text COLLATE "C" NOT NULL,
    path        text COLLATE "C" NOT NULL,
    action      text NOT NULL,
    status      text NOT NULL,
    reason      text NOT NULL,
    resource_id bigint,
    type        text NOT NULL,
    physical_id text,
    attempt     integer,
    operation   bigint NOT NULL,
    trace       text,
    PRIMARY KEY (root_id, sequence)
);
CREATE INDEX events_stack ON events (stack_id, sequence);
CREATE INDEX events_resource ON events (stack_id, name, sequence);

-- One start of a service. A lease that has ended is never revived.
CREATE TABLE leases (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    service      text NOT NULL,
    host         text NOT NULL,
    pid          integer NOT NULL,
    pools        text[] NOT NULL DEFAULT '{}',
    capacity     integer NOT NULL DEFAULT 0,
    running      integer NOT NULL DEFAULT 0,
    started_at   float8 NOT NULL DEFAULT epoch(),
    renewed_at   float8 NOT NULL DEFAULT epoch(),
    expires_at   float8 NOT NULL,
    ended_at     float8,
    reaped       integer,                           -- attempts that it lost; null unless it expired
    suspect_root text COLLATE "C",                  -- the suspect whose plug-in it is calling
    suspect_task bigint
) WITH (fillfactor = 30);
CREATE INDEX leases_open ON leases (service) WHERE ended_at IS NULL;

-- The current attempt of each unfinished task: running if it has a lease, else queued or parked.
CREATE TABLE attempts (
    root_id    text COLLATE "C" NOT NULL,
    task_id    bigint NOT NULL,                     -- for an orphan sweep, see tasks/orphans.py
    attempt    integer NOT NULL DEFAULT 1,
    project    text COLLATE "C" NOT NULL,
    type       text COLLATE "C" NOT NULL,
    pool       text COLLATE "C" NOT NULL,
    detached   boolean NOT NULL,
    deadline   float8 NOT NULL,
    due_at     float8 NOT NULL,
    resend_at  float8,                              -- null until a message has been sent for it
    lease      bigint,
    channel    text COLLATE "C",                    -- parked until this channel has a signal
    cancelled  boolean NOT NULL DEFAULT false,
    unsure     boolean NOT NULL DEFAULT false,      -- Attempt.uncertain
    failures   integer NOT NULL DEFAULT 0,          -- transient errors
    losses     integer NOT NULL DEFAULT 0,          -- executors lost with no suspect to blame
    kills      integer NOT NULL DEFAULT 0,          -- executors lost while it was the suspect
    task       bytea NOT NULL,
    checkpoint bytea,
    PRIMARY KEY (root_id, task_id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);
CREATE INDEX attempts_due ON attempts (due_at) WHERE lease IS NULL;
CREATE INDEX attempts_cancelled ON attempts (lease) WHERE cancelled;
CREATE INDEX attempts_parked ON attempts (channel) WHERE channel IS NOT NULL;

-- Ended attempts that the planner has not read yet.
CREATE TABLE outcomes (
    root_id text COLLATE "C" NOT NULL,
    task_id bigint NOT NULL,
    attempt integer NOT NULL,
    at      float8 NOT NULL DEFAULT epoch(),
    body    bytea NOT NULL,
    PRIMARY KEY (root_id, task_id, attempt)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = false);

-- The object that an uncertain create ended with. It outlives the resource's row, so that a late sweep
-- can tell a duplicate from an object that was retained or abandoned.
CREATE TABLE kept (
    root_id     text COLLATE "C" NOT NULL,
    task_id     bigint NOT NULL,
    at          float8 NOT NULL DEFAULT epoch(),
    physical_id bytea NOT NULL,
    PRIMARY KEY (root_id, task_id)
);

-- A channel's row lock orders each signal against an attempt that is parking on it.
CREATE TABLE channels (
    project text COLLATE "C" NOT NULL,
    channel text COLLATE "C" NOT NULL,
    root_id text COLLATE "C" NOT NULL,
    signals integer NOT NULL,
    at      float8 NOT NULL DEFAULT epoch(),
    holder  bigint,                                 -- the resource for whose life its signals are kept
    PRIMARY KEY (project, channel)
);
CREATE INDEX channels_root ON channels (root_id);

CREATE TABLE signals (
    project text COLLATE "C" NOT NULL,
    channel text COLLATE "C" NOT NULL,
    number  integer NOT NULL,
    at      float8 NOT NULL DEFAULT epoch(),
    body    bytea NOT NULL,
    PRIMARY KEY (project, channel, number)
);

-- Software configs and deployments.
CREATE TABLE records (
    project    text COLLATE "C" NOT NULL,
    kind       text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL DEFAULT '',  -- a deployment's server
    root_id    text COLLATE "C",                      -- null if it was made through the API
    created_at float8 NOT NULL DEFAULT epoch(),
    updated_at float8,
    body       bytea NOT NULL,
    PRIMARY KEY (project, kind, id)
);
CREATE INDEX records_key ON records (hashtext(key)) WHERE key <> '';

-- The API inserts a snapshot, and the planner ends it.
CREATE TABLE snapshots (
    root_id    text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    stack_id   text COLLATE "C" NOT NULL,
    name       text,
    created_at float8 NOT NULL DEFAULT epoch(),
    status     text NOT NULL DEFAULT 'IN_PROGRESS',
    reason     text NOT NULL DEFAULT '',
    revision   integer,
    body       bytea,                               -- SnapshotEntries
    PRIMARY KEY (root_id, id)
);

CREATE TABLE tokens (
    id         text COLLATE "C" PRIMARY KEY,
    digest     text COLLATE "C" NOT NULL UNIQUE,
    project    text COLLATE "C" NOT NULL,
    role       text NOT NULL,
    name       text NOT NULL DEFAULT '',
    created_at float8 NOT NULL DEFAULT epoch(),
    expires_at float8,
    revoked_at float8
);
