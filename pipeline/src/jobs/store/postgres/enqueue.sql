-- The functions that save jobs. None of them locks a row that another save needs, except for an idempotency key.

CREATE FUNCTION {schema}.now_millis() RETURNS bigint LANGUAGE sql AS $$
    SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint
$$;

-- Returns whether a queue waits for a notification.
CREATE FUNCTION {schema}.is_awaited() RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_sequence_last_value('{schema}.is_awaited') IS NOT DISTINCT FROM 1
$$;

-- Notifies the queues. NOTIFY takes a lock on the whole server at commit, so all later transactions go without one
-- until a queue has read what is new and waits again.
CREATE FUNCTION {schema}.wake_queues() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setval('{schema}.is_awaited', 0), pg_notify('{name}', '');
END $$;

-- Runs for each job of a user's transaction as that commits. A job whose order matters gets its position now, so that
-- such jobs are admitted in the order in which they became visible.
CREATE FUNCTION {schema}.announce_job() RETURNS trigger
LANGUAGE plpgsql {as_owner} SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF NEW.is_ordered THEN
        UPDATE {schema}.inbox SET position = nextval('{schema}.positions') WHERE id = NEW.id;
    END IF;
    IF {schema}.is_awaited() THEN
        -- A transaction that has sent a notification cannot be prepared for a two-phase commit.
        PERFORM {schema}.wake_queues() WHERE current_query() !~* 'prepare[[:space:]]+transaction';
    END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER announce_job AFTER INSERT ON {schema}.inbox DEFERRABLE INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.is_enqueued) EXECUTE FUNCTION {schema}.announce_job();
REVOKE EXECUTE ON FUNCTION {schema}.announce_job FROM PUBLIC;

-- Stores a job's definition and puts the job in the inbox, unless its type has a job with its key. Returns the job's
-- id.
CREATE FUNCTION {schema}.add_job(
    job_type text, job_key text, priority bigint, saved_at bigint, delay bigint, keys json, definition bytea,
    is_enqueued boolean
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    job_id bigint := nextval('{schema}.ids');
    existing_id bigint;
BEGIN
    IF job_key IS NULL THEN
        INSERT INTO {schema}.definitions (id, json) VALUES (job_id, definition);
    END IF;
    -- The loop goes round again only if the other job is removed between the two statements.
    WHILE job_key IS NOT NULL LOOP
        INSERT INTO {schema}.definitions VALUES (job_id, job_type, job_key, definition)
        ON CONFLICT (type, key) WHERE key IS NOT NULL DO NOTHING;
        EXIT WHEN FOUND;
        SELECT id INTO existing_id FROM {schema}.read_keys(ARRAY[job_type], ARRAY[job_key]);
        IF FOUND THEN RETURN existing_id; END IF;
    END LOOP;
    INSERT INTO {schema}.inbox VALUES (
        job_id, pg_current_xact_id(), nextval('{schema}.positions'), is_enqueued,
        keys IS NOT NULL AND coalesce(keys ->> 'sequence', keys ->> 'debounce_key') IS NOT NULL,
        json_build_array(job_type, priority, coalesce(saved_at, {schema}.now_millis()), delay, keys, length(definition))
    );
    RETURN job_id;
END $$;

-- Saves the jobs of one request of a queue, and returns their ids. A repeated request only gets its ids again, and a
-- queue for an older format gets none.
CREATE FUNCTION {schema}.save_jobs(
    own_format bigint, from_sender bigint, request bigint, saved_at bigint,
    types text[], idempotency_keys text[], priorities bigint[], delays bigint[], keys text[], definitions bytea[],
    OUT stored_format bigint, OUT newest_event bigint, OUT ids bigint[]
) LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    earlier bigint;
BEGIN
    -- An earlier try of this request may still be running.
    PERFORM pg_advisory_xact_lock(from_sender);
    SELECT (SELECT max(format) FROM {schema}.version), h.last_event, r.number, r.saved_ids
    INTO stored_format, newest_event, earlier, ids
    FROM (SELECT last_event FROM {schema}.head ORDER BY version DESC LIMIT 1) h LEFT JOIN (
        SELECT number, saved_ids FROM {schema}.receipts WHERE sender = from_sender ORDER BY number DESC LIMIT 1
    ) r ON true;
    IF stored_format > own_format OR earlier >= request THEN RETURN; END IF;

    ids := '{}';
    IF array_remove(idempotency_keys, NULL) <> '{}' THEN
        PERFORM set_config('lock_timeout', '{key_timeout}', true);
    END IF;
    FOR i IN 1 .. cardinality(types) LOOP
        -- Looking the key up first keeps a repeated save from using up an id.
        IF idempotency_keys[i] IS NOT NULL THEN
            ids[i] := (SELECT id FROM {schema}.definitions WHERE type = types[i] AND key = idempotency_keys[i]);
        END IF;
        CONTINUE WHEN ids[i] IS NOT NULL;
        ids[i] := {schema}.add_job(
            types[i], idempotency_keys[i], priorities[i], saved_at, delays[i], keys[i]::json, definitions[i], false
        );
    END LOOP;
    WITH replaced AS (DELETE FROM {schema}.receipts WHERE sender = from_sender AND number = earlier)
    INSERT INTO {schema}.receipts (sender, number, saved_ids) VALUES (from_sender, request, ids);
    IF {schema}.is_awaited() THEN PERFORM {schema}.wake_queues(); END IF;
END $$;

CREATE FUNCTION {schema}.refuse(problem text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = 'cannot enqueue the job: ' || problem;
END $$;

-- Returns a type or a key, and refuses one that a queue would refuse.
CREATE FUNCTION {schema}.checked_name(what text, name text) RETURNS text LANGUAGE plpgsql STRICT AS $$
BEGIN
    -- The second range of control characters is matched as UTF-8, which also holds in a database without an encoding.
    IF name = '' OR name ~ '[[:cntrl:]]' COLLATE "C" OR encode(convert_to(name, 'UTF8'), 'hex') ~ '^(..)*c2[89]'
        OR octet_length(name) > {name_bytes} THEN
        RETURN {schema}.refuse(what || ' must be text of 1 to {name_bytes} bytes without control characters');
    END IF;
    RETURN name;
END $$;

-- Returns an option that is a key. A number is taken as its text, since keys are often ids.
CREATE FUNCTION {schema}.key_option(name text, value jsonb) RETURNS text LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF jsonb_typeof(value) NOT IN ('string', 'number') THEN
        RETURN {schema}.refuse(format('`%s` must be a string or a number, not %s', name, value));
    END IF;
    RETURN {schema}.checked_name('`' || name || '`', value #>> '{}');
END $$;

CREATE FUNCTION {schema}.flag_option(name text, value jsonb) RETURNS boolean LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF jsonb_typeof(value) <> 'boolean' THEN
        PERFORM {schema}.refuse(format('`%s` must be true or false, not %s', name, value));
    END IF;
    RETURN value::boolean;
END $$;

-- Returns an option that is a duration in milliseconds. It is given as a number of those, or as an interval with units.
CREATE FUNCTION {schema}.duration_option(name text, value jsonb) RETURNS bigint LANGUAGE plpgsql STRICT AS $$
DECLARE
    millis numeric;
BEGIN
    IF jsonb_typeof(value) = 'number' THEN
        millis := value::numeric;
    ELSIF jsonb_typeof(value) = 'string' AND value #>> '{}' ~ '[[:alpha:]:]' THEN
        millis := round((date_part('epoch', (value #>> '{}')::interval) * 1000)::numeric, 3);
    END IF;
    IF millis IS NULL OR millis < 0 THEN
        PERFORM {schema}.refuse(format(
            '`%s` must be a number of milliseconds or an interval such as "5 minutes", and not negative; it is %s',
            name, value
        ));
    END IF;
    RETURN least(ceil(millis), {longest_duration});
END $$;

CREATE FUNCTION {schema}.backoff_option(value jsonb) RETURNS json LANGUAGE plpgsql STRICT AS $$
BEGIN
    IF jsonb_typeof(value) <> 'object' OR value - '{type,delay,cap,jitter}'::text[] <> '{}'
        OR lower(coalesce(value ->> 'type', 'fixed')) NOT IN ('fixed', 'exponential') THEN
        PERFORM {schema}.refuse(format(
            '`backoff` must be an object with `type` (fixed or exponential), `delay`, `cap` and `jitter`, not %s', value
        ));
    END IF;
    RETURN json_strip_nulls(json_build_object(
        'type', lower(value ->> 'type'),
        'delay', {schema}.duration_option('backoff.delay', value -> 'delay'),
        'cap', {schema}.duration_option('backoff.cap', value -> 'cap'),
        'jitter', {schema}.flag_option('backoff.jitter', value -> 'jitter')
    ));
END $$;

-- Returns a UUID of version 7 that carries that time.
CREATE FUNCTION {schema}.new_uuid(millis bigint) RETURNS uuid LANGUAGE sql AS $$
    SELECT (lpad(to_hex(millis), 12, '0') || '7' || substr(replace(gen_random_uuid()::text, '-', ''), 14))::uuid
$$;

-- Saves a job in the caller's transaction, and returns its id. An option that is null is left out.
CREATE FUNCTION {schema}.enqueue_json(type text, data json, options jsonb) RETURNS bigint
LANGUAGE plpgsql {as_owner} AS $$
DECLARE
    known constant text[] := ARRAY[
        'priority', 'delay', 'attempts', 'backoff', 'ttl', 'idempotency_key', 'remove_on_complete',
        'sequence', 'continue_after_failure', 'group', 'debounce', 'saved_at', 'traceparent', 'tracestate'
    ];
    priority bigint;
    delay bigint;
    saved_at bigint;
    keys json;
    settings text;
    one_line text;
BEGIN
    options := jsonb_strip_nulls(coalesce(options, '{}'));
    IF type IS NULL OR data IS NULL THEN
        PERFORM {schema}.refuse('its type and its data must not be NULL; for no data, pass the JSON text null');
    ELSIF octet_length(data::text) > {data_bytes} THEN
        PERFORM {schema}.refuse(format(
            'its data has %s bytes, and the limit is {data_bytes}', octet_length(data::text)
        ));
    ELSIF jsonb_typeof(options) <> 'object' THEN
        PERFORM {schema}.refuse('its options must be a JSON object');
    ELSIF options - known <> '{}' THEN
        PERFORM {schema}.refuse(format('there is no option `%s`; the options are %s',
            (SELECT min(name) FROM jsonb_object_keys(options - known) name), array_to_string(known, ', ')));
    ELSIF options ->> 'attempts' !~ '^[1-9][0-9]{0,9}$' OR (options ->> 'attempts')::numeric > 4294967295 THEN
        PERFORM {schema}.refuse(format('`attempts` must be a whole number from 1, not %s', options -> 'attempts'));
    END IF;

    priority := '{priorities}'::jsonb -> lower(coalesce(options ->> 'priority', 'normal'));
    IF priority IS NULL THEN
        PERFORM {schema}.refuse(format(
            '`priority` must be critical, high, medium, normal or low, not %s', options -> 'priority'
        ));
    END IF;
    delay := coalesce({schema}.duration_option('delay', options -> 'delay'), 0);
    IF options ? 'debounce' AND delay = 0 THEN
        PERFORM {schema}.refuse('`debounce` needs a `delay`, during which a newer job replaces this one');
    ELSIF options -> 'continue_after_failure' = 'true' AND NOT options ? 'sequence' THEN
        PERFORM {schema}.refuse('`continue_after_failure` needs a `sequence`');
    END IF;
    IF options ?| '{group,sequence,continue_after_failure,debounce}' THEN
        keys := json_strip_nulls(json_build_object(
            'group', {schema}.key_option('group', options -> 'group'),
            'sequence', {schema}.key_option('sequence', options -> 'sequence'),
            'continues_after_failure',
            {schema}.flag_option('continue_after_failure', options -> 'continue_after_failure'),
            'debounce_key', {schema}.key_option('debounce', options -> 'debounce')
        ));
    END IF;

    saved_at := coalesce({schema}.duration_option('saved_at', options -> 'saved_at'), {schema}.now_millis());
    settings := json_strip_nulls(json_build_object(
        'address_id', {schema}.new_uuid(saved_at),
        'max_attempts', coalesce(options ->> 'attempts', '1')::bigint,
        'delay', nullif(delay, 0),
        'ttl', {schema}.duration_option('ttl', options -> 'ttl'),
        'backoff', {schema}.backoff_option(options -> 'backoff'),
        'remove_on_complete', {schema}.flag_option('remove_on_complete', options -> 'remove_on_complete'),
        'trace', CASE WHEN options ? 'traceparent' THEN json_build_object(
            'traceparent', left(options ->> 'traceparent', {trace_bytes}),
            'tracestate', CASE WHEN length(options ->> 'tracestate') <= {trace_bytes} THEN options ->> 'tracestate' END
        ) END
    ));
    -- The data is joined on as text, because PostgreSQL's JSON functions refuse an escaped NUL. JSON has line breaks
    -- only between its tokens, and a job's data is one line.
    one_line := replace(replace(data::text, E'\n', ' '), E'\r', ' ');
    RETURN {schema}.add_job(
        {schema}.checked_name('its type', type), {schema}.key_option('idempotency_key', options -> 'idempotency_key'),
        priority, saved_at, delay, keys,
        convert_to(left(settings, -1) || ',"data":' || one_line || '}', 'UTF8'),
        true
    );
END $$;

-- These three are the public function. The data and the options may each be `json`, `jsonb` or `text`.
CREATE FUNCTION {schema}.enqueue(type text, data json, options anycompatible DEFAULT '{}'::text) RETURNS bigint
LANGUAGE plpgsql AS $$ BEGIN RETURN {schema}.enqueue_json(type, data::json, options::jsonb); END $$;

CREATE FUNCTION {schema}.enqueue(type text, data jsonb, options anycompatible DEFAULT '{}'::text) RETURNS bigint
LANGUAGE plpgsql AS $$ BEGIN RETURN {schema}.enqueue_json(type, data::json, options::jsonb); END $$;

CREATE FUNCTION {schema}.enqueue(type text, data text, options anycompatible DEFAULT '{}'::text) RETURNS bigint
LANGUAGE plpgsql AS $$ BEGIN RETURN {schema}.enqueue_json(type, data::json, options::jsonb); END $$;
