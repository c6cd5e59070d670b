-- The tables of the job queue. They are private: save jobs with the function `enqueue`.
--
-- Times are milliseconds since the epoch. Each column `packed` holds MessagePack. A text that may contain NUL is stored
-- as UTF-8 bytes.
--
-- While any old snapshot is open, vacuum removes no row. The tables whose rows change in every transaction therefore
-- have a rising number in their key, so that the newest row is found without a visit to the dead ones.

DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = '{name}') THEN CREATE SCHEMA {schema}; END IF;
END $$;

CREATE TABLE {schema}.version (format integer PRIMARY KEY);
INSERT INTO {schema}.version VALUES (1);

-- The one row that every transaction of the queue replaces. A transaction of the user's never touches it.
CREATE TABLE {schema}.head (version bigint PRIMARY KEY, last_event bigint NOT NULL, packed bytea NOT NULL) {busy};
INSERT INTO {schema}.head VALUES (0, 0, pg_catalog.decode('90', 'hex')); -- An empty array stands for the default.

-- Each job's data and settings. `type` is set only beside an idempotency key.
CREATE SEQUENCE {schema}.ids;
CREATE TABLE {schema}.definitions (
    id bigint PRIMARY KEY,
    type text COLLATE "C",
    key text COLLATE "C",
    json bytea NOT NULL
);
CREATE UNIQUE INDEX ON {schema}.definitions (type, key) WHERE key IS NOT NULL;

-- The jobs that are saved and have no status yet. The queue admits them by `position`, and finds new ones by `xid`.
CREATE SEQUENCE {schema}.positions;
CREATE TABLE {schema}.inbox (
    id bigint PRIMARY KEY,
    xid xid8 NOT NULL,
    position bigint NOT NULL,
    -- Whether the job was saved in a transaction of the user's, and whether it has a sequence or a debounce key.
    is_enqueued boolean NOT NULL,
    is_ordered boolean NOT NULL,
    settings text NOT NULL
) {busy};
CREATE INDEX ON {schema}.inbox (xid);

-- The status of each job. The other columns repeat parts of it for the indexes.
CREATE TABLE {schema}.jobs (
    -- Each job is written once more soon after it is added, so the key leaves room for a second entry.
    id bigint PRIMARY KEY WITH (fillfactor = 50),
    list bigint NOT NULL,
    due_at bigint,
    group_rank bigint,
    sequence_rank bigint,
    type text COLLATE "C" NOT NULL,
    group_key text COLLATE "C",
    sequence_key text COLLATE "C",
    debounce_key text COLLATE "C",
    packed bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
CREATE INDEX ON {schema}.jobs (type, list, id);
CREATE INDEX ON {schema}.jobs (due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX ON {schema}.jobs (type, group_key, group_rank, id) WHERE group_rank IS NOT NULL;
CREATE INDEX ON {schema}.jobs (type, sequence_key, sequence_rank) WHERE sequence_rank IS NOT NULL;
CREATE INDEX ON {schema}.jobs (type, debounce_key) WHERE debounce_key IS NOT NULL;

CREATE TABLE {schema}.outcomes (id bigint PRIMARY KEY, result bytea, error bytea);
CREATE TABLE {schema}.logs (id bigint, number bigint, line bytea NOT NULL, PRIMARY KEY (id, number));
CREATE TABLE {schema}.entries (id bigint, name bytea, value bytea NOT NULL, PRIMARY KEY (id, name));

-- In these two, `version` is that of the head with which the row was written.
CREATE TABLE {schema}.types (
    name text COLLATE "C",
    version bigint,
    has_jobs boolean NOT NULL,
    is_paused boolean NOT NULL,
    packed bytea NOT NULL,
    PRIMARY KEY (name, version)
) {busy};
CREATE TABLE {schema}.groups (
    type text COLLATE "C",
    key text COLLATE "C",
    version bigint,
    priority bigint,
    turn bigint NOT NULL,
    due_at bigint,
    packed bytea NOT NULL,
    PRIMARY KEY (type, key, version)
) {busy};
CREATE INDEX ON {schema}.groups (type, priority, turn) WHERE priority IS NOT NULL;
CREATE INDEX ON {schema}.groups (due_at, type, key) WHERE due_at IS NOT NULL;

CREATE TABLE {schema}.schedules (
    name text COLLATE "C" PRIMARY KEY,
    next_at bigint NOT NULL,
    last_firing text,
    json bytea NOT NULL
);
-- The counts of attempts in each minute of the last day. Those of the latest minute are in the head.
CREATE TABLE {schema}.history (slot bigint PRIMARY KEY, packed bytea NOT NULL);
CREATE TABLE {schema}.workers (
    id bigint PRIMARY KEY,
    seen_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    description bytea NOT NULL
) {busy};
CREATE TABLE {schema}.events (last bigint PRIMARY KEY, at bigint NOT NULL, packed bytea NOT NULL) {busy};

-- The answer to each sender's last request, which the sender gets again if it repeats the request.
CREATE TABLE {schema}.receipts (
    sender bigint,
    number bigint,
    written_at timestamptz NOT NULL DEFAULT pg_catalog.now(),
    saved_ids bigint[],
    packed bytea,
    PRIMARY KEY (sender, number)
) {busy};

-- This is 1 while a queue waits for a notification. It is a sequence, because setting one takes no lock.
CREATE SEQUENCE {schema}.is_awaited MINVALUE 0 START 0;
