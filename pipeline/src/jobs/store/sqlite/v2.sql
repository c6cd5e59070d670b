-- Migrates a job store from format 1 to format 2. It adds empty tables, and changes only retrying and cancelled jobs.
-- Whatever has no row in the new tables yet is read from the tables of format 1.
--
-- The column `jobs.state` has more values, which `rows.rs` explains. Each column `packed` holds MessagePack.

UPDATE jobs SET state = 7 WHERE state = 1 AND state != 2 AND attempts > 0;
-- Format 1 knew a cancelled job only by the text of its error.
UPDATE jobs SET state = 10
WHERE state = 4 AND state != 2 AND (SELECT error FROM outcomes WHERE outcomes.id = jobs.id) = 'cancelled';

-- The one `Head`, which takes over from `totals`.
CREATE TABLE head (id INTEGER PRIMARY KEY CHECK (id = 1), packed BLOB NOT NULL) STRICT;
-- Each `TypeState`. The tables `counts` and `paused` repeat parts of it for listings.
CREATE TABLE types (name TEXT PRIMARY KEY, packed BLOB NOT NULL) STRICT, WITHOUT ROWID;

-- The `JobDetails` of each job that has any.
CREATE TABLE details (
    id INTEGER PRIMARY KEY,
    packed BLOB NOT NULL,
    job_type TEXT NOT NULL,
    group_key TEXT,
    group_rank INTEGER,
    sequence_key TEXT,
    sequence_rank INTEGER,
    debounce_key TEXT
) STRICT;
CREATE INDEX details_by_group ON details (job_type, group_key, group_rank) WHERE group_rank IS NOT NULL;
CREATE INDEX details_by_sequence ON details (job_type, sequence_key, sequence_rank) WHERE sequence_rank IS NOT NULL;
CREATE INDEX details_by_debounce_key ON details (job_type, debounce_key) WHERE debounce_key IS NOT NULL;

CREATE TABLE groups (
    type TEXT,
    key TEXT,
    packed BLOB NOT NULL,
    priority INTEGER,
    turn INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    PRIMARY KEY (type, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX groups_by_turn ON groups (type, priority, turn) WHERE priority IS NOT NULL;
CREATE INDEX groups_due ON groups (due_at) WHERE due_at > 0;

CREATE TABLE entries (id INTEGER, name TEXT, value TEXT NOT NULL, PRIMARY KEY (id, name)) STRICT;
CREATE TABLE workers (
    id INTEGER PRIMARY KEY,
    seen_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    description TEXT NOT NULL
) STRICT;
-- The last firing of each schedule that has had one.
CREATE TABLE firings (name TEXT PRIMARY KEY, firing TEXT NOT NULL) STRICT, WITHOUT ROWID;
-- Each `HistoryMinute` but the latest, which is in the head.
CREATE TABLE history (slot INTEGER PRIMARY KEY, packed BLOB NOT NULL) STRICT;

INSERT INTO sqlite_sequence SELECT 'jobs', 0 WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = 'jobs');

-- A program for format 1 checks the version only as it opens the file. These triggers refuse its later writes. A
-- program for format 2 turns triggers off on its own connection.
CREATE TRIGGER refuse_insert_jobs BEFORE INSERT ON jobs
BEGIN SELECT RAISE(ABORT, 'the store now has format 2; upgrade this program'); END;
CREATE TRIGGER refuse_update_jobs BEFORE UPDATE ON jobs
BEGIN SELECT RAISE(ABORT, 'the store now has format 2; upgrade this program'); END;
CREATE TRIGGER refuse_delete_jobs BEFORE DELETE ON jobs
BEGIN SELECT RAISE(ABORT, 'the store now has format 2; upgrade this program'); END;
CREATE TRIGGER refuse_insert_events BEFORE INSERT ON events
BEGIN SELECT RAISE(ABORT, 'the store now has format 2; upgrade this program'); END;
CREATE TRIGGER refuse_insert_paused BEFORE INSERT ON paused
BEGIN SELECT RAISE(ABORT, 'the store now has format 2; upgrade this program'); END;
CREATE TRIGGER refuse_delete_paused BEFORE DELETE ON paused
BEGIN SELECT RAISE(ABORT, 'the store now has format 2; upgrade this program'); END;
CREATE TRIGGER refuse_insert_schedules BEFORE INSERT ON schedules
BEGIN SELECT RAISE(ABORT, 'the store now has format 2; upgrade this program'); END;
CREATE TRIGGER refuse_update_schedules BEFORE UPDATE ON schedules
BEGIN SELECT RAISE(ABORT, 'the store now has format 2; upgrade this program'); END;
CREATE TRIGGER refuse_delete_schedules BEFORE DELETE ON schedules
BEGIN SELECT RAISE(ABORT, 'the store now has format 2; upgrade this program'); END;
