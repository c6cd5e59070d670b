-- The reads for the state machine. They are functions so that the server keeps their plans, although the queue names no
-- prepared statement. Their settings keep each plan on its index, whatever the tables' statistics say.

-- One row of any read. `number` says which of the function's requests the row answers, from 1.
CREATE TYPE {schema}.found AS (number bigint, id bigint, type text, key text, packed bytea);

-- Returns what every write starts with. The row's number says what it holds:
--   1: the format    2: the time    3: the head and its version    4: the sender's last receipt and its number
--   5: the ids that have come into the inbox, with the snapshot up to which those are all    6: a job of the inbox
-- If `pending` has ids of the inbox, it returns their jobs. Otherwise it looks for those that were not visible in the
-- snapshot `horizon`. That passes neither the dead rows of earlier jobs nor the rows of an open transaction.
CREATE FUNCTION {schema}.open_write(from_sender bigint, horizon text, pending bigint[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
DECLARE
    present pg_snapshot := pg_current_snapshot();
    past pg_snapshot := horizon::pg_snapshot;
BEGIN
    RETURN QUERY
    (SELECT 3::bigint, version, NULL::text, NULL::text, packed FROM {schema}.head ORDER BY version DESC LIMIT 1)
    UNION ALL SELECT 2, {schema}.now_millis(), NULL, NULL, NULL
    UNION ALL (SELECT 1, format, NULL, NULL, NULL FROM {schema}.version ORDER BY format DESC LIMIT 1)
    UNION ALL (SELECT 4, number, NULL, NULL, packed FROM {schema}.receipts WHERE sender = from_sender
        ORDER BY number DESC LIMIT 1);

    IF pending = '{}' THEN
        -- A horizon in the future is from another server.
        IF past IS NULL OR pg_snapshot_xmax(past) > pg_snapshot_xmax(present) THEN
            pending := ARRAY(SELECT id FROM {schema}.inbox WHERE xid >= '0' ORDER BY position LIMIT {inbox_ids});
        ELSE
            pending := ARRAY(SELECT id FROM (
                SELECT id, position FROM {schema}.inbox
                WHERE xid >= pg_snapshot_xmax(past) AND xid < pg_snapshot_xmax(present)
                UNION ALL
                SELECT id, position FROM {schema}.inbox
                WHERE xid = ANY (ARRAY(SELECT x FROM pg_snapshot_xip(past) x WHERE pg_visible_in_snapshot(x, present)))
            ) arrived ORDER BY position LIMIT {inbox_ids});
        END IF;
        RETURN NEXT ROW (
            5, 0, NULL, CASE WHEN cardinality(pending) < {inbox_ids} THEN present END, array_send(pending)
        )::{schema}.found;
    END IF;
    IF pending <> '{}' THEN
        RETURN QUERY SELECT 6::bigint, id, NULL::text, settings, NULL::bytea
        FROM {schema}.inbox WHERE id = ANY (pending[1:{batch}]);
    END IF;
END $$;

CREATE FUNCTION {schema}.read_jobs(ids bigint[]) RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT 0::bigint, id, NULL::text, NULL::text, packed FROM {schema}.jobs WHERE id = ANY (ids);
END $$;

CREATE FUNCTION {schema}.read_definitions(ids bigint[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT 0::bigint, id, NULL::text, NULL::text, json FROM {schema}.definitions WHERE id = ANY (ids);
END $$;

CREATE FUNCTION {schema}.read_types(names text[]) RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT s.number, 0::bigint, NULL::text, NULL::text, r.packed
    FROM unnest(names) WITH ORDINALITY s (name, number), LATERAL (
        SELECT packed FROM {schema}.types WHERE name = s.name ORDER BY version DESC LIMIT 1
    ) r;
END $$;

CREATE FUNCTION {schema}.read_groups(types text[], keys text[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT s.number, 0::bigint, NULL::text, NULL::text, r.packed
    FROM unnest(types, keys) WITH ORDINALITY s (type, key, number), LATERAL (
        SELECT packed FROM {schema}.groups WHERE type = s.type AND key = s.key ORDER BY version DESC LIMIT 1
    ) r;
END $$;

CREATE FUNCTION {schema}.read_keys(types text[], keys text[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT s.number, r.id, NULL::text, NULL::text, NULL::bytea
    FROM unnest(types, keys) WITH ORDINALITY s (type, key, number), LATERAL (
        SELECT id FROM {schema}.definitions WHERE type = s.type AND key = s.key LIMIT 1
    ) r;
END $$;

-- A row's `id` is the schedule's next time, and its `key` the last firing.
CREATE FUNCTION {schema}.read_schedules(names text[]) RETURNS SETOF {schema}.found LANGUAGE sql STABLE AS $$
    SELECT s.number, next_at, NULL::text, last_firing, json
    FROM unnest(names) WITH ORDINALITY s (name, number) JOIN {schema}.schedules USING (name)
$$;

CREATE FUNCTION {schema}.read_next_schedule() RETURNS SETOF {schema}.found LANGUAGE sql STABLE AS $$
    SELECT 0::bigint, next_at, NULL::text, NULL::text, NULL::bytea FROM {schema}.schedules ORDER BY next_at LIMIT 1
$$;

CREATE FUNCTION {schema}.take_ids(count bigint) RETURNS SETOF {schema}.found LANGUAGE sql AS $$
    SELECT 0::bigint, nextval('{schema}.ids'), NULL::text, NULL::text, NULL::bytea FROM generate_series(1, count)
$$;

-- Each of the following functions scans one index several times. A scan has a type, a key, a rank and an id, as far as
-- its index needs them, and a size.

-- The rank is a list. Comparing it by range keeps the planner from scanning the primary key instead.
CREATE FUNCTION {schema}.scan_list(types text[], keys text[], ranks bigint[], ids bigint[], sizes bigint[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT s.number, r.id, NULL::text, NULL::text, r.packed
    FROM unnest(types, keys, ranks, ids, sizes) WITH ORDINALITY s (type, key, rank, id, size, number), LATERAL (
        SELECT id, packed FROM {schema}.jobs WHERE type = s.type AND (list, id) >= (s.rank, s.id) AND list <= s.rank
        ORDER BY list, id LIMIT s.size
    ) r;
END $$;

-- A scan finds either ready jobs or active ones, whose rank is the highest.
CREATE FUNCTION {schema}.scan_group(types text[], keys text[], ranks bigint[], ids bigint[], sizes bigint[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT s.number, r.id, NULL::text, NULL::text, r.packed
    FROM unnest(types, keys, ranks, ids, sizes) WITH ORDINALITY s (type, key, rank, id, size, number), LATERAL (
        SELECT id, packed FROM {schema}.jobs
        WHERE type = s.type AND group_key = s.key
            AND (group_rank, id) >= (s.rank, s.id) AND group_rank <= greatest(s.rank, {active_rank} - 1)
        ORDER BY group_rank, id LIMIT s.size
    ) r;
END $$;

-- The rank is a position in the sequence.
CREATE FUNCTION {schema}.scan_sequence(types text[], keys text[], ranks bigint[], ids bigint[], sizes bigint[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT s.number, r.id, NULL::text, NULL::text, r.packed
    FROM unnest(types, keys, ranks, ids, sizes) WITH ORDINALITY s (type, key, rank, id, size, number), LATERAL (
        SELECT id, packed FROM {schema}.jobs WHERE type = s.type AND sequence_key = s.key AND sequence_rank >= s.rank
        ORDER BY sequence_rank LIMIT s.size
    ) r;
END $$;

-- The order, which only one index gives, keeps the planner on that index.
CREATE FUNCTION {schema}.scan_debounced(types text[], keys text[], ranks bigint[], ids bigint[], sizes bigint[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT s.number, r.id, NULL::text, NULL::text, r.packed
    FROM unnest(types, keys, ranks, ids, sizes) WITH ORDINALITY s (type, key, rank, id, size, number), LATERAL (
        SELECT id, packed FROM {schema}.jobs WHERE type = s.type AND debounce_key BETWEEN s.key AND s.key
        ORDER BY debounce_key LIMIT s.size
    ) r;
END $$;

-- The rank is a time.
CREATE FUNCTION {schema}.scan_due_jobs(types text[], keys text[], ranks bigint[], ids bigint[], sizes bigint[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT s.number, r.id, NULL::text, NULL::text, r.packed
    FROM unnest(types, keys, ranks, ids, sizes) WITH ORDINALITY s (type, key, rank, id, size, number), LATERAL (
        SELECT id, packed FROM {schema}.jobs WHERE due_at >= s.rank ORDER BY due_at, id LIMIT s.size
    ) r;
END $$;

-- The id is a priority, and the rank a turn.
CREATE FUNCTION {schema}.scan_turns(types text[], keys text[], ranks bigint[], ids bigint[], sizes bigint[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT s.number, 0::bigint, r.type COLLATE "default", r.key COLLATE "default", r.packed
    FROM unnest(types, keys, ranks, ids, sizes) WITH ORDINALITY s (type, key, rank, id, size, number), LATERAL (
        SELECT type, key, packed FROM {schema}.groups WHERE type = s.type AND priority = s.id AND turn >= s.rank
        ORDER BY turn LIMIT s.size
    ) r;
END $$;

-- A scan starts at its key.
CREATE FUNCTION {schema}.scan_all_groups(types text[], keys text[], ranks bigint[], ids bigint[], sizes bigint[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT s.number, 0::bigint, r.type COLLATE "default", r.key COLLATE "default", r.packed
    FROM unnest(types, keys, ranks, ids, sizes) WITH ORDINALITY s (type, key, rank, id, size, number), LATERAL (
        SELECT type, key, packed FROM {schema}.groups WHERE type = s.type AND key >= s.key ORDER BY key LIMIT s.size
    ) r;
END $$;

-- The rank is a time.
CREATE FUNCTION {schema}.scan_due_groups(types text[], keys text[], ranks bigint[], ids bigint[], sizes bigint[])
RETURNS SETOF {schema}.found LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT s.number, 0::bigint, r.type COLLATE "default", r.key COLLATE "default", r.packed
    FROM unnest(types, keys, ranks, ids, sizes) WITH ORDINALITY s (type, key, rank, id, size, number), LATERAL (
        SELECT type, key, packed FROM {schema}.groups WHERE due_at >= s.rank ORDER BY due_at, type, key LIMIT s.size
    ) r;
END $$;

-- Returns a page of the ids in some lists, of one type or of all, with the ids `added` and without those `left_out`.
CREATE FUNCTION {schema}.list_ids(
    of_type text, lists bigint[], added bigint[], left_out bigint[],
    after bigint, skip bigint, take bigint, is_rising boolean
) RETURNS SETOF bigint LANGUAGE plpgsql STABLE {by_index} AS $$
DECLARE
    names text[] := CASE
        WHEN of_type IS NULL THEN ARRAY(SELECT name FROM {schema}.types WHERE has_jobs) ELSE ARRAY[of_type]
    END;
BEGIN
    RETURN QUERY SELECT id FROM (
        SELECT r.id FROM unnest(names) t (name), unnest(lists) l (code), LATERAL (
            (SELECT id FROM {schema}.jobs
             WHERE is_rising AND type = t.name AND (list, id) > (l.code, after) AND list <= l.code
             ORDER BY list, id LIMIT skip + take + cardinality(left_out))
            UNION ALL
            (SELECT id FROM {schema}.jobs
             WHERE NOT is_rising AND type = t.name AND (list, id) < (l.code, after) AND list >= l.code
             ORDER BY list DESC, id DESC LIMIT skip + take + cardinality(left_out))
        ) r WHERE r.id NOT IN (SELECT unnest(left_out))
        UNION ALL SELECT a FROM unnest(added) a WHERE CASE WHEN is_rising THEN a > after ELSE a < after END
    ) listed ORDER BY CASE WHEN is_rising THEN id ELSE -id END OFFSET skip LIMIT take;
END $$;

-- Asks for a notification of the next new job or event. Nothing waits for the request to reach the disk.
CREATE FUNCTION {schema}.ask_for_notification() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT {schema}.is_awaited() THEN
        PERFORM set_config('synchronous_commit', 'off', true), setval('{schema}.is_awaited', 1);
    END IF;
END $$;

-- Returns a row for each id, as far as their results fit in `max_bytes`. A job in the inbox is saved and has no list. Only
-- a job in one of the lists `ended` has its outcome returned.
CREATE FUNCTION {schema}.read_endings(ids bigint[], ended bigint[], max_bytes bigint)
RETURNS TABLE (job_list bigint, is_saved boolean, job_result bytea, job_error bytea)
LANGUAGE plpgsql STABLE {by_index} AS $$
BEGIN
    RETURN QUERY SELECT list, saved, result, error FROM (
        SELECT s.number, j.list, o.result, o.error,
            j.list IS NOT NULL OR EXISTS (SELECT FROM {schema}.definitions WHERE id = s.id OFFSET 0) AS saved,
            coalesce(sum(length(o.result)) OVER (ORDER BY s.number), 0) AS total
        FROM unnest(ids) WITH ORDINALITY s (id, number)
        LEFT JOIN LATERAL (SELECT list FROM {schema}.jobs WHERE id = s.id LIMIT 1) j ON true
        LEFT JOIN LATERAL (
            SELECT result, error FROM {schema}.outcomes WHERE id = s.id AND j.list = ANY (ended) LIMIT 1
        ) o ON true
    ) sized WHERE number = 1 OR total <= max_bytes ORDER BY number;
END $$;
