-- The changes that add no job. `sqlite/write.rs` does the same in SQL, function for function. Their writes are
-- gathered, so that one command serves a whole batch of jobs.

local work_time = tonumber(meta[4]) or 0

-- Formats an integer. Lua's own conversion is slow, and loses digits.
local function integer_text(number)
  return format('%d', number)
end

-- Gathered writes ----------------------------------------------------------------------------------------------------

-- The new value of each changed field of META and JOBS, or false to delete the field.
local meta_fields, job_fields = {}, {}
-- For each key, the arguments of its ZADD and of its ZREM.
local added, removed = {}, {}
-- The new score of each changed member of PAUSED and SCHEDULES, or false to remove the member.
local pauses, schedule_times = {}, {}
-- The hints that have been logged, and the fields of JOBS that hold the definitions of the claimed jobs.
local hints, definitions = {}, {}
-- For each id: the job's present status, or false if there is no such job; its member of INDEX and its due_at as they
-- were read; and whether to write it. That is true, or 'quiet' for a change that leaves UPDATED_AT as it is.
local jobs, old_members, old_due_times, changed = {}, {}, {}, {}

local function queue_zadd(key, score, member)
  local list = added[key] or {}
  added[key] = list
  local length = #list
  list[length + 1], list[length + 2] = score, member
end

local function queue_zrem(key, member)
  local list = removed[key] or {}
  removed[key] = list
  list[#list + 1] = member
end

-- Reads a field of a hash as it will be after the `pending` writes.
local function read_field(key, pending, field)
  if pending[field] ~= nil then return pending[field] end
  return call('HGET', key, field)
end

local function emit(kind, id, job_type, detail)
  events[#events + 1] = {kind, id + 0, job_type, detail or ''}
end

-- Logs the hint that wakes the tasks that wait for jobs in that state, once for each type.
local function hint(job_type, state)
  local kind = state == 'inactive' and 'ready' or state == 'delayed' and 'delayed'
  if kind and not hints[kind .. job_type] then
    hints[kind .. job_type] = true
    emit(kind, 0, job_type)
  end
end

-- Reads the statuses of these ids into `jobs`. `members` are their members of INDEX, if the caller has them.
local function load_jobs(ids, members)
  for i, packed in ipairs(call_in_chunks('HMGET', JOBS, ids, {})) do
    local id = ids[i]
    if jobs[id] == nil then
      local job = packed and unpack_status(id, packed)
      jobs[id] = job
      if job then old_members[id], old_due_times[id] = members and members[i] or index_member(id, job), job[DUE_AT] end
    end
  end
end

-- Gaps. `store/lease.rs` explains the rules. The further field of META is `gaps`. ---------------------------------

local seen_at, leases_end_at, resumed_at = 0, 0, 0
if meta[6] then seen_at, leases_end_at, resumed_at = unpack_value(meta[6]) end

-- Notes that the store is working, as `GapDetector::observe` does.
local function observe_gap()
  resumed_at = math.min(resumed_at, now)
  if leases_end_at > seen_at then
    if now > seen_at + LONGEST_SILENCE then resumed_at = now end
    seen_at = now
    meta_fields.gaps = pack(seen_at, leases_end_at, resumed_at)
  end
end

-- Notes a lease that starts now, as `GapDetector::grant` does.
local function grant_lease(lease_end)
  observe_gap()
  seen_at, leases_end_at = now, math.max(leases_end_at, lease_end)
  meta_fields.gaps = pack(seen_at, leases_end_at, resumed_at)
end

-- Consumers. `store/consumer.rs` explains the rules. ---------------------------------------------------------------

local function write_consumer(job_type, consumer)
  meta_fields['consumer:' .. job_type] = pack(consumer)
end

local function stored_consumer(job_type)
  local packed = read_field(META, meta_fields, 'consumer:' .. job_type)
  return packed and unpack_value(packed)
end

-- Returns the type's consumer, if its lease has not ended or a gap has earned it a grace period.
local function current_consumer(job_type)
  local consumer = stored_consumer(job_type)
  if not consumer or consumer.ends_at > now then return consumer end
  observe_gap()
  if resumed_at + consumer.grace <= now then return nil end
  consumer.ends_at, consumer.grace = resumed_at + consumer.grace, math.floor(consumer.grace / 2)
  grant_lease(consumer.ends_at)
  write_consumer(job_type, consumer)
  return consumer
end

local function held_reply(consumer)
  return {'held', {consumer.renewed_at}, {consumer.workflow}}
end

-- Parts of changes ---------------------------------------------------------------------------------------------------

-- Sets the job's state and when it is due, and clears what belonged to its old state.
local function enter_state(id, job, state, wait)
  job[STATE], job[DUE_AT], changed[id] = state, wait and now + wait or 0, true
  job[GRACE], job[IS_ALONE], job[IS_CANCELLED] = 0, false, false
  if state == 'delayed' then job[PROMOTE_AT] = job[DUE_AT] end
  hint(job[TYPE], state)
end

-- Adds a line to the job's log, and deletes the line that falls out of LOG_LINES.
local function append_log(id, job, line)
  job[LINES], changed[id] = job[LINES] + 1, true
  job_fields[id .. ':' .. integer_text(job[LINES])] = line
  if job[LINES] > LOG_LINES then job_fields[id .. ':' .. integer_text(job[LINES] - LOG_LINES)] = false end
end

-- Makes the message the job's error, and adds it to the job's log.
local function record_error(id, job, message)
  job[FAILED_AT], job_fields[id .. ':e'] = now, message
  append_log(id, job, 'error | ' .. message)
end

local function remove(id, job)
  local key = read_field(JOBS, job_fields, id .. ':k')
  if key then job_fields[key] = false end
  for _, suffix in ipairs({':d', ':r', ':e', ':k'}) do job_fields[id .. suffix] = false end
  for number = math.max(1, job[LINES] - LOG_LINES + 1), job[LINES] do
    job_fields[id .. ':' .. integer_text(number)] = false
  end
  for number = 1, job[UNDONE_CALLS] or 0 do
    local field = id .. ':u' .. integer_text(number)
    local call_key = read_field(JOBS, job_fields, field)
    if call_key then job_fields[field], job_fields[id .. ':u:' .. call_key] = false, false end
  end
  jobs[id], changed[id] = false, true
  emit('remove', id, job[TYPE])
end

-- Takes the job from its worker, and returns whether the job has failed for good.
local function lose_lease(id, job)
  job[LOST_COUNT] = job[LOST_COUNT] + 1
  if job[LOST_COUNT] < LOST_LEASES or not job[IS_ALONE] then
    enter_state(id, job, 'inactive')
    append_log(id, job, 'lease lost | its worker died or stalled')
    return false
  end
  enter_state(id, job, 'failed')
  emit('failed', id, job[TYPE], LOST_LEASES_ERROR)
  record_error(id, job, LOST_LEASES_ERROR)
  return true
end

-- Changes. A reply is its name and some numbers. ---------------------------------------------------------------------

local DONE = {'done', {}}
-- The function for each change, by its `op`. A change with an `id` is in `job_changes`, and goes through `with_job`.
local queue_changes, job_changes = {}, {}

-- For each type, how far this script's claims have come through INDEX, which it has not changed yet.
local claim_offsets = {}

function queue_changes.claim(claim)
  -- The reply's numbers: whether there may be more jobs, and then each job's id, attempts and lost leases.
  local job_type, claimed = claim.job_type, {0}
  local consumer = current_consumer(job_type)
  if consumer and consumer.token ~= WORKERS_TOKEN then return held_reply(consumer) end
  if not consumer or consumer.ends_at <= now + WORKERS_LEASE / 2 then
    write_consumer(job_type, {token = WORKERS_TOKEN, renewed_at = now, ends_at = now + WORKERS_LEASE, grace = 0})
  end
  if pauses[job_type] or call('ZSCORE', PAUSED, job_type) then return {'claimed', claimed} end
  local skip, prefix, ids = claim_offsets[job_type] or 0, job_type .. '\0', {}
  local members = call('ZRANGEBYLEX', INDEX, '[' .. prefix .. 'A', '(' .. prefix .. 'a', 'LIMIT', skip, claim.limit)
  for i = 1, #members do ids[i] = members[i]:sub(#prefix + 3) end
  load_jobs(ids, members)
  if #members < claim.limit and not read_field(META, meta_fields, 'hungry:' .. job_type) then
    meta_fields['hungry:' .. job_type] = '1'
  end
  local passed, length, lease = 0, 1, claim.lease
  for _, id in ipairs(ids) do
    local job = jobs[id]
    local is_ready = job and job[STATE] == 'inactive'
    if is_ready and not fits_in_reply(job[BYTES]) then break end
    passed = passed + 1
    if is_ready then
      enter_state(id, job, 'active', lease.length)
      job[TOKEN], job[GRACE], job[STARTED_AT], job[PROGRESS] = claim.token, lease.grace, now, 0
      emit('start', id, job_type)
      claimed[length + 1], claimed[length + 2], claimed[length + 3] = id + 0, job[ATTEMPTS], job[LOST_COUNT]
      length, definitions[#definitions + 1] = length + 3, id .. ':d'
      if job[LOST_COUNT] + 1 >= LOST_LEASES then break end
    end
  end
  claim_offsets[job_type] = skip + passed
  if length > 1 then grant_lease(now + lease.length) end
  if passed < #members or passed == claim.limit then claimed[1] = 1 end
  return {'claimed', claimed}
end

function queue_changes.renew(renew)
  local ids, lost, lease = {}, {}, renew.lease
  for i, claim in ipairs(renew.claims) do ids[i] = integer_text(claim[1]) end
  load_jobs(ids)
  for i, id in ipairs(ids) do
    local job = jobs[id]
    if job and job[STATE] == 'active' and job[TOKEN] == renew.claims[i][2] then
      job[DUE_AT], job[GRACE], changed[id] = now + lease.length, lease.grace, changed[id] or 'quiet'
    else
      lost[#lost + 1] = i - 1
    end
  end
  grant_lease(now + lease.length)
  return {'renewed', lost}
end

function queue_changes.acquire_reader(request)
  local job_type, lease = request.job_type, request.lease
  local consumer, active = current_consumer(job_type), job_type .. '\0' .. STATE_LETTERS.active
  if consumer then
    local is_own = consumer.token == request.token or request.is_starting and consumer.state_id == request.state_id
    if not is_own then return held_reply(consumer) end
  elseif call('ZLEXCOUNT', INDEX, '[' .. active, '(' .. active .. '~') > 0 then
    return held_reply({renewed_at = now})
  end
  grant_lease(now + lease.length)
  write_consumer(job_type, {
    token = request.token, state_id = request.state_id, workflow = request.workflow,
    renewed_at = now, ends_at = now + lease.length, grace = lease.grace,
  })
  return DONE
end

function queue_changes.release_type(change)
  local consumer = stored_consumer(change.job_type)
  if consumer and consumer.token == change.token then meta_fields['consumer:' .. change.job_type] = false end
  return DONE
end

function job_changes.set_alone(id, job, change)
  job[IS_ALONE], changed[id] = change.is_alone, true
end

function job_changes.transition(id, job, transition)
  local to, failure = transition.to, transition.error
  if job[STATE] == 'complete' and to ~= 'complete' then job_fields[id .. ':r'] = false end
  if job[STATE] == 'active' then
    if type(transition.guard) == 'table' then emit('taken', id, job[TYPE]) end
    job[DURATION] = math.max(0, now - job[STARTED_AT])
    if to == 'complete' then work_time = work_time + job[DURATION] end
  end
  if transition.attempts == 'add' then job[ATTEMPTS] = job[ATTEMPTS] + 1 end
  if transition.attempts == 'reset' then job[ATTEMPTS], job[LOST_COUNT], job[PROGRESS] = 0, 0, 0 end
  local stays_cancelled = job[IS_CANCELLED] and to == 'failed'
  enter_state(id, job, to, transition.wait)
  job[IS_CANCELLED] = transition.cancels or stays_cancelled
  if to == 'complete' then
    job[PROGRESS] = 100
    emit('complete', id, job[TYPE])
  elseif to == 'failed' or transition.attempts == 'add' then
    emit(to == 'failed' and 'failed' or 'failed_attempt', id, job[TYPE], failure and failure.brief)
  end
  if to == 'complete' and transition.wait == 0 then return remove(id, job) end
  if failure then return record_error(id, job, failure.message) end
  if transition.result then job_fields[id .. ':r'] = transition.result end
  if job[FAILED_AT] > 0 and (to == 'complete' or transition.attempts == 'reset') then job_fields[id .. ':e'] = false end
end

function job_changes.progress(id, job, progress)
  job[PROGRESS], changed[id] = progress.percent, true
  emit('progress', id, job[TYPE], integer_text(progress.percent))
end

function job_changes.log(id, job, log)
  append_log(id, job, log.line)
end

function job_changes.set_undo_count(id, job, change)
  local field = id .. ':u:' .. change.call
  if not read_field(JOBS, job_fields, field) then
    job[UNDONE_CALLS], changed[id] = (job[UNDONE_CALLS] or 0) + 1, changed[id] or 'quiet'
    job_fields[id .. ':u' .. integer_text(job[UNDONE_CALLS])] = change.call
  end
  job_fields[field] = integer_text(change.count)
end

function job_changes.prioritize(id, job, change)
  job[PRIORITY], changed[id] = change.priority, true
end

job_changes.remove = remove

function queue_changes.pause(pause)
  pauses[pause.job_type] = pause.paused and 0
  if not pause.paused then hint(pause.job_type, 'inactive') end
  return DONE
end

-- Deletes the last requests of some senders that have not written for SENDER_MEMORY.
local function forget_senders()
  for _, name in ipairs(call('ZRANGEBYSCORE', SENDERS, '-inf', integer_text(now), 'LIMIT', 0, 100)) do
    local _, seen = unpack_value(call('HGET', META, name) or pack(0, 0))
    if name ~= sender and seen + SENDER_MEMORY <= now then
      meta_fields[name] = false
      queue_zrem(SENDERS, name)
    else
      queue_zadd(SENDERS, integer_text(now + SENDER_MEMORY), name)
    end
  end
end

-- Returns the lowest time in a sorted set, or nil if it has only its placeholder.
local function earliest_time(key)
  return tonumber(call('ZRANGEBYSCORE', key, '-inf', '(+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2])
end

function queue_changes.sweep(sweep)
  local ids, lines = call('ZRANGEBYSCORE', DUE, '-inf', integer_text(now), 'LIMIT', 0, sweep.limit), 0
  -- The reply's numbers: the time, the next due time, whether a schedule is due, and then for each lost lease the job's
  -- id and whether it has failed. `lines` bounds how many log lines and undo counts one sweep deletes.
  local numbers, types = {now, 0, 0}, {}
  observe_gap()
  load_jobs(ids)
  for _, id in ipairs(ids) do
    local job = jobs[id]
    if job and job[DUE_AT] > 0 and job[DUE_AT] <= now and lines < 10 * sweep.limit then
      if job[STATE] == 'complete' then
        lines = lines + math.min(job[LINES], LOG_LINES) + (job[UNDONE_CALLS] or 0)
        remove(id, job)
      elseif job[STATE] == 'active' and resumed_at + job[GRACE] > now then
        job[DUE_AT], job[GRACE], changed[id] = resumed_at + job[GRACE], math.floor(job[GRACE] / 2), 'quiet'
        grant_lease(job[DUE_AT])
      elseif job[STATE] == 'active' then
        local has_failed = lose_lease(id, job)
        numbers[#numbers + 1] = id + 0
        numbers[#numbers + 1] = has_failed and 1 or 0
        types[#types + 1] = job[TYPE]
      else
        enter_state(id, job, 'inactive')
        emit('promotion', id, job[TYPE])
      end
    end
  end
  forget_senders()
  local next_due, next_schedule = earliest_time(DUE), earliest_time(SCHEDULES)
  if next_schedule and next_schedule > now then next_due = math.min(next_due or next_schedule, next_schedule) end
  numbers[2], numbers[3] = next_due or 0, next_schedule and next_schedule <= now and 1 or 0
  return {'swept', numbers, types}
end

function queue_changes.set_schedule(schedule)
  local field = 'schedule:' .. schedule.name
  if read_field(META, meta_fields, field) ~= schedule.definition then
    meta_fields[field], schedule_times[schedule.name] = schedule.definition, schedule.next_at
  end
  return DONE
end

function queue_changes.remove_schedule(schedule)
  meta_fields['schedule:' .. schedule.name], schedule_times[schedule.name] = false, false
  return DONE
end

function queue_changes.log_error(change)
  emit('error', 0, change.job_type, change.message)
  return DONE
end

local function contains(list, wanted)
  for _, item in ipairs(list) do
    if item == wanted then return true end
  end
  return false
end

-- Changes the job if it exists and passes the guard: a token, or a list of states. A change that has a
-- token beside its guard also needs that token to be the one of the job's latest claim.
local function with_job(change)
  local job, guard = jobs[change.id], change.guard or change.token
  if not job then return {'not_found', {}} end
  if change.token and change.token ~= job[TOKEN] then return {'stale', {}} end
  if type(guard) == 'number' and (guard ~= job[TOKEN] or job[STATE] ~= 'active') then return {'stale', {}} end
  if type(guard) == 'table' and not contains(guard, job[STATE]) then return {job[STATE], {}} end
  job_changes[change.op](change.id, job, change)
  return DONE
end

-- Decide -------------------------------------------------------------------------------------------------------------

local ids = {}
for _, change in ipairs(changes) do
  if change.id then
    change.id = integer_text(change.id)
    ids[#ids + 1] = change.id
  end
end
load_jobs(ids)
for i, change in ipairs(changes) do
  replies[i] = change.id and with_job(change) or queue_changes[change.op](change)
end

-- The text of each due time, which all jobs that fall due at once share.
local times = {}

for id, extent in pairs(changed) do
  local job = jobs[id]
  local new_member, due = job and index_member(id, job), job and job[DUE_AT] or 0
  if job and extent ~= 'quiet' then job[UPDATED_AT] = now end
  job_fields[id] = job and pack(job)
  if new_member ~= old_members[id] then
    queue_zrem(INDEX, old_members[id])
    if job then queue_zadd(INDEX, '0', new_member) end
  end
  if due > 0 and due ~= old_due_times[id] then
    times[due] = times[due] or integer_text(due)
    queue_zadd(DUE, times[due], id)
  elseif due == 0 and old_due_times[id] > 0 then
    queue_zrem(DUE, id)
  end
end
for key, scores in pairs({[PAUSED] = pauses, [SCHEDULES] = schedule_times}) do
  for name, score in pairs(scores) do
    if score then queue_zadd(key, integer_text(score), name) else queue_zrem(key, name) end
  end
end
if work_time > (tonumber(meta[4]) or 0) then meta_fields.work_time = integer_text(work_time) end

definitions = call_in_chunks('HMGET', JOBS, definitions, {})
if not (next(job_fields) or next(meta_fields) or next(added) or next(removed) or events[1]) then
  return {last_event, pack(replies), definitions}
end

-- Write --------------------------------------------------------------------------------------------------------------

-- Deletes the fields that are false, and returns the others with their values.
local function apply_deletions(key, fields)
  local set, deleted, length = {}, {}, 0
  for field, value in pairs(fields) do
    if value then
      set[length + 1], set[length + 2], length = field, value, length + 2
    else
      deleted[#deleted + 1] = field
    end
  end
  call_in_chunks('HDEL', key, deleted)
  return set
end

-- A full server refuses a script only at its first write, and only if that may take memory. With a deletion first,
-- these go through, and can make room.
meta_fields[''] = false
local packed = commit_request(apply_deletions(META, meta_fields))
call_in_chunks('HSET', JOBS, apply_deletions(JOBS, job_fields))
for key, members in pairs(removed) do call_in_chunks('ZREM', key, members) end
for key, members in pairs(added) do call_in_chunks('ZADD', key, members) end
return {last_event, packed, definitions}
