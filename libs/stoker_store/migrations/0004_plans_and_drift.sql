-- Oldest compatible schema: 1 (release a14ca22), for as long as storage.write_format is 1.

ALTER TABLE roots
    -- Written by the API.
    ADD COLUMN protected boolean NOT NULL DEFAULT false,
    ADD COLUMN requires_approval boolean NOT NULL DEFAULT false,
    ADD COLUMN drift_mode text NOT NULL DEFAULT 'off',
    ADD COLUMN drift_seconds integer NOT NULL DEFAULT 300,
    ADD COLUMN overrides_drift boolean NOT NULL DEFAULT false,  -- a resource may have had a mode of its own
    -- Written by the planner, from RootState.
    ADD COLUMN serial bigint NOT NULL DEFAULT 0,
    ADD COLUMN drifted integer NOT NULL DEFAULT 0,
    ADD COLUMN warning text,
    ADD COLUMN repairing boolean NOT NULL DEFAULT false;
CREATE INDEX roots_needing_attention ON roots (id) WHERE drifted > 0 OR warning IS NOT NULL;

-- Saved plans (api/plans.py).
CREATE TABLE plans (
    project     text COLLATE "C" NOT NULL,
    id          text COLLATE "C" NOT NULL,
    root_id     text COLLATE "C" NOT NULL,          -- for a create: the id that the root will have
    stack_id    text COLLATE "C" NOT NULL,
    stack_name  text COLLATE "C" NOT NULL,
    kind        text NOT NULL,
    serial      bigint NOT NULL,                    -- of the state that it was made from
    author      text NOT NULL,
    created_at  float8 NOT NULL DEFAULT epoch(),
    expires_at  float8 NOT NULL,
    approver    text,
    approved_at float8,
    ending      text,                               -- applied or discarded
    counts      json NOT NULL,                      -- resources by verdict
    error       text,
    body        bytea,                              -- StoredPlan; null once the plan has ended
    view        bytea NOT NULL,                     -- PlanView
    PRIMARY KEY (project, id)
);
CREATE INDEX plans_listed ON plans (project, created_at, id);
CREATE INDEX plans_root ON plans (root_id);

-- Reads of one tree's objects in one pool (drift/scans.py). An executor holds a row for one page at a time.
CREATE TABLE scans (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    root_id    text COLLATE "C" NOT NULL,
    pool       text COLLATE "C" NOT NULL,
    check_id   text COLLATE "C",                    -- the drift check that asked for it; null if it is periodic
    serial     bigint,                              -- for a drift check: the tree's serial at its start
    created_at float8 NOT NULL DEFAULT epoch(),
    due_at     float8,                              -- null once a drift check's scan has finished
    lease      bigint,
    losses     integer NOT NULL DEFAULT 0,          -- executors that died on its current page
    -- The progress of the current pass.
    after_id   bigint NOT NULL DEFAULT 0,
    started_at float8,
    checked    integer NOT NULL DEFAULT 0,
    unreadable integer NOT NULL DEFAULT 0,
    to_repair  integer NOT NULL DEFAULT 0,
    -- The last finished pass.
    finished_at     float8,
    last_unreadable integer NOT NULL DEFAULT 0
) WITH (fillfactor = 70);
CREATE INDEX scans_due ON scans (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX scans_root ON scans (root_id);
CREATE UNIQUE INDEX scans_periodic ON scans (root_id, pool) WHERE check_id IS NULL;

-- What one page of a drift check's scan has found.
CREATE TABLE findings (
    scan_id  bigint NOT NULL,
    after_id bigint NOT NULL,
    root_id  text COLLATE "C" NOT NULL,
    body     bytea NOT NULL,
    PRIMARY KEY (scan_id, after_id)
);

-- Where automatic repair is stopped (drift/freezes.py).
CREATE TABLE freezes (
    scope      text NOT NULL,                       -- cluster, project or stack
    project    text COLLATE "C" NOT NULL,           -- empty for the cluster
    root_id    text COLLATE "C" NOT NULL,           -- empty unless the scope is a stack
    reason     text NOT NULL,
    username   text NOT NULL,
    created_at float8 NOT NULL DEFAULT epoch(),
    PRIMARY KEY (scope, project, root_id)
);
