-- The writes for the state machine. One statement calls `replace_head`, and then those of the others that it needs.
--
-- Each function takes a column of its rows in each array. Where a row has to be deleted, a lateral subquery finds its
-- `ctid`, which leaves the planner no choice of join.

-- Takes the queue's lock until the transaction ends, and replaces the head. Returns false, and changes nothing, if
-- another transaction has replaced that version first.
CREATE FUNCTION {schema}.replace_head(read_version bigint, new_last_event bigint, new_packed bytea)
RETURNS boolean LANGUAGE plpgsql {by_index} AS $$
BEGIN
    PERFORM pg_advisory_xact_lock({lock_key});
    UPDATE {schema}.head SET version = read_version + 1, last_event = new_last_event, packed = new_packed
    WHERE version = read_version;
    RETURN FOUND;
END $$;

CREATE FUNCTION {schema}.put_receipt(from_sender bigint, earlier bigint, request bigint, replies bytea)
RETURNS void LANGUAGE plpgsql {by_index} AS $$
BEGIN
    DELETE FROM {schema}.receipts WHERE sender = from_sender AND number = earlier;
    INSERT INTO {schema}.receipts (sender, number, packed) VALUES (from_sender, request, replies);
END $$;

CREATE FUNCTION {schema}.clear_inbox(ids bigint[]) RETURNS void LANGUAGE plpgsql {by_index} AS $$
BEGIN
    DELETE FROM {schema}.inbox WHERE id = ANY (ids);
END $$;

CREATE FUNCTION {schema}.remove_jobs(ids bigint[]) RETURNS void LANGUAGE plpgsql {by_index} AS $$
BEGIN
    DELETE FROM {schema}.jobs WHERE id = ANY (ids);
    DELETE FROM {schema}.definitions WHERE id = ANY (ids);
    DELETE FROM {schema}.outcomes WHERE id = ANY (ids);
    DELETE FROM {schema}.logs WHERE id = ANY (ids);
    DELETE FROM {schema}.entries WHERE id = ANY (ids);
END $$;

-- This holds the queue's lock, so it hardly waits for a key that an open transaction has used.
CREATE FUNCTION {schema}.add_definitions(ids bigint[], types text[], keys text[], definitions bytea[])
RETURNS void LANGUAGE plpgsql SET lock_timeout = 0 AS $$
BEGIN
    PERFORM set_config('lock_timeout', '{key_timeout}', true) WHERE array_remove(keys, NULL) <> '{}';
    INSERT INTO {schema}.definitions SELECT * FROM unnest(ids, types, keys, definitions);
END $$;

CREATE FUNCTION {schema}.edit_definitions(ids bigint[], texts bytea[])
RETURNS void LANGUAGE plpgsql {by_index} AS $$
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        UPDATE {schema}.definitions d SET json = texts[i] WHERE d.id = ids[i];
    END LOOP;
END $$;

CREATE FUNCTION {schema}.add_jobs(
    ids bigint[], lists bigint[], due_times bigint[], group_ranks bigint[], sequence_ranks bigint[],
    debounce_keys text[], statuses bytea[], types text[], group_keys text[], sequence_keys text[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO {schema}.jobs
        (id, list, due_at, group_rank, sequence_rank, debounce_key, packed, type, group_key, sequence_key)
    SELECT * FROM unnest(
        ids, lists, due_times, group_ranks, sequence_ranks, debounce_keys, statuses, types, group_keys, sequence_keys
    );
END $$;

CREATE FUNCTION {schema}.change_jobs(
    ids bigint[], lists bigint[], due_times bigint[], group_ranks bigint[], sequence_ranks bigint[],
    debounce_keys text[], statuses bytea[]
) RETURNS void LANGUAGE plpgsql {by_index} AS $$
BEGIN
    UPDATE {schema}.jobs SET (list, due_at, group_rank, sequence_rank, debounce_key, packed)
        = (s.list, s.due_at, s.group_rank, s.sequence_rank, s.debounce_key, s.packed)
    FROM unnest(ids, lists, due_times, group_ranks, sequence_ranks, debounce_keys, statuses)
        s (id, list, due_at, group_rank, sequence_rank, debounce_key, packed)
    -- With `=`, a plan that was made for an empty table could go through the whole table.
    WHERE jobs.id BETWEEN s.id AND s.id;
END $$;

-- An outcome with neither a result nor an error is deleted.
CREATE FUNCTION {schema}.put_outcomes(ids bigint[], results bytea[], errors bytea[])
RETURNS void LANGUAGE plpgsql {by_index} AS $$
BEGIN
    DELETE FROM {schema}.outcomes WHERE id = ANY (ids);
    INSERT INTO {schema}.outcomes
    SELECT * FROM unnest(ids, results, errors) s (id, result, error) WHERE s.result IS NOT NULL OR s.error IS NOT NULL;
END $$;

CREATE FUNCTION {schema}.add_log_lines(ids bigint[], numbers bigint[], lines bytea[])
RETURNS void LANGUAGE plpgsql {by_index} AS $$
BEGIN
    INSERT INTO {schema}.logs SELECT * FROM unnest(ids, numbers, lines);
    DELETE FROM {schema}.logs WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM unnest(ids, numbers) s (id, number), LATERAL (
            SELECT ctid FROM {schema}.logs WHERE id = s.id AND number = s.number - {log_lines} LIMIT 1
        ) r WHERE s.number > {log_lines}
    ));
END $$;

CREATE FUNCTION {schema}.put_entries(ids bigint[], names bytea[], entry_values bytea[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO {schema}.entries SELECT * FROM unnest(ids, names, entry_values)
    ON CONFLICT (id, name) DO UPDATE SET value = excluded.value;
END $$;

-- In this and the next three functions, a record whose last column is NULL is deleted.
CREATE FUNCTION {schema}.put_types(
    new_version bigint, names text[], have_jobs boolean[], are_paused boolean[], states bytea[]
) RETURNS void LANGUAGE plpgsql {by_index} AS $$
BEGIN
    DELETE FROM {schema}.types WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM unnest(names) s (name), LATERAL (
            SELECT ctid FROM {schema}.types WHERE name = s.name ORDER BY version DESC LIMIT 1
        ) r
    ));
    INSERT INTO {schema}.types SELECT s.name, new_version, s.has_jobs, s.is_paused, s.packed
    FROM unnest(names, have_jobs, are_paused, states) s (name, has_jobs, is_paused, packed) WHERE s.packed IS NOT NULL;
END $$;

CREATE FUNCTION {schema}.put_groups(
    new_version bigint, types text[], keys text[], priorities bigint[], turns bigint[], due_times bigint[],
    states bytea[]
) RETURNS void LANGUAGE plpgsql {by_index} AS $$
BEGIN
    DELETE FROM {schema}.groups WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM unnest(types, keys) s (type, key), LATERAL (
            SELECT ctid FROM {schema}.groups WHERE type = s.type AND key = s.key ORDER BY version DESC LIMIT 1
        ) r
    ));
    INSERT INTO {schema}.groups SELECT s.type, s.key, new_version, s.priority, s.turn, s.due_at, s.packed
    FROM unnest(types, keys, priorities, turns, due_times, states) s (type, key, priority, turn, due_at, packed)
    WHERE s.packed IS NOT NULL;
END $$;

CREATE FUNCTION {schema}.put_schedules(names text[], next_times bigint[], firings text[], definitions bytea[])
RETURNS void LANGUAGE sql AS $$
    DELETE FROM {schema}.schedules WHERE name = ANY (names);
    INSERT INTO {schema}.schedules
    SELECT * FROM unnest(names, next_times, firings, definitions) s (name, next_at, last_firing, json)
    WHERE s.json IS NOT NULL;
$$;

CREATE FUNCTION {schema}.put_workers(present bigint, ids bigint[], expiry_times bigint[], descriptions bytea[])
RETURNS void LANGUAGE sql AS $$
    DELETE FROM {schema}.workers WHERE id = ANY (ids) OR expires_at <= present;
    INSERT INTO {schema}.workers SELECT s.id, present, s.expires_at, s.description
    FROM unnest(ids, expiry_times, descriptions) s (id, expires_at, description) WHERE s.description IS NOT NULL;
$$;

CREATE FUNCTION {schema}.put_minute(minute_slot bigint, counts bytea) RETURNS void LANGUAGE sql AS $$
    INSERT INTO {schema}.history VALUES (minute_slot, counts) ON CONFLICT (slot) DO UPDATE SET packed = excluded.packed
$$;

-- Logs the events that follow the number `previous`, and deletes the entries that those push out of the log.
CREATE FUNCTION {schema}.add_events(previous bigint, new_last bigint, present bigint, new_packed bytea)
RETURNS void LANGUAGE plpgsql {by_index} AS $$
BEGIN
    INSERT INTO {schema}.events VALUES (new_last, present, new_packed);
    DELETE FROM {schema}.events WHERE last > previous - {kept_events} AND last <= new_last - {kept_events};
    IF {schema}.is_awaited() THEN PERFORM {schema}.wake_queues(); END IF;
END $$;
