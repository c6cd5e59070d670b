-- The changes that add no job. `sqlite/write.rs` does the same in SQL, function for function. Their writes are gathered,
-- so that one command serves a whole batch of jobs.

local work_time = tonumber(meta[4]) or 0

-- Lua's own conversion of a number is slow, and loses digits.
local function text(number)
  return format('%d', number)
end

-- Gathered writes ----------------------------------------------------------------------------------------------------

-- By field: its new value, or false to delete it.
local meta_fields, job_fields = {}, {}
-- By key: the arguments of ZADD and ZREM.
local added, removed = {}, {}
-- By member of PAUSED and SCHEDULES: its new score, or false to remove it.
local pauses, schedule_times = {}, {}
local hints, definitions = {}, {}
-- By id: a status as it is now, or false for no job; its member and due_at as they were read; and whether to write it.
local jobs, old_members, old_dues, changed = {}, {}, {}, {}

local function add(key, score, member)
  local list = added[key] or {}
  added[key] = list
  local length = #list
  list[length + 1], list[length + 2] = score, member
end

local function drop(key, member)
  local list = removed[key] or {}
  removed[key] = list
  list[#list + 1] = member
end

local function get(key, pending, field)
  if pending[field] ~= nil then return pending[field] end
  return call('HGET', key, field)
end

local function emit(happening, id, job_type, detail)
  events[#events + 1] = {happening, id + 0, job_type, detail or ''}
end

local function hint(job_type, state)
  local happening = state == 'inactive' and 'ready' or state == 'delayed' and 'delayed'
  if happening and not hints[happening .. job_type] then
    hints[happening .. job_type] = true
    emit(happening, 0, job_type)
  end
end

-- `members` are those of the ids, if they are at hand.
local function load(ids, members)
  for i, packed in ipairs(call_in_parts('HMGET', JOBS, ids, {})) do
    local id = ids[i]
    if jobs[id] == nil then
      local job = packed and status_of(id, packed)
      jobs[id] = job
      if job then old_members[id], old_dues[id] = members and members[i] or member(id, job), job[DUE_AT] end
    end
  end
end

-- Gaps. `storage/lease.rs` explains the rules. The further field of META is `gaps`. ---------------------------------

local seen_at, leases_end_at, resumed_at = 0, 0, 0
if meta[6] then seen_at, leases_end_at, resumed_at = unpack_value(meta[6]) end

local function observe()
  resumed_at = math.min(resumed_at, now)
  if leases_end_at > seen_at then
    if now > seen_at + LONGEST_SILENCE then resumed_at = now end
    seen_at = now
    meta_fields.gaps = pack(seen_at, leases_end_at, resumed_at)
  end
end

local function grant(lease_end)
  observe()
  seen_at, leases_end_at = now, math.max(leases_end_at, lease_end)
  meta_fields.gaps = pack(seen_at, leases_end_at, resumed_at)
end

-- Consumers. `storage/consumer.rs` explains the rules. ---------------------------------------------------------------

local function put_consumer(job_type, consumer)
  meta_fields['consumer:' .. job_type] = pack(consumer)
end

local function stored_consumer(job_type)
  local packed = get(META, meta_fields, 'consumer:' .. job_type)
  return packed and unpack_value(packed)
end

-- The type's consumer, if its lease has not ended or a gap has earned it a grace period.
local function current_consumer(job_type)
  local consumer = stored_consumer(job_type)
  if not consumer or consumer.ends_at > now then return consumer end
  observe()
  if resumed_at + consumer.grace <= now then return nil end
  consumer.ends_at, consumer.grace = resumed_at + consumer.grace, math.floor(consumer.grace / 2)
  grant(consumer.ends_at)
  put_consumer(job_type, consumer)
  return consumer
end

local function held_by(consumer)
  return {'held', {consumer.renewed_at}, {consumer.workflow}}
end

-- Parts of changes ---------------------------------------------------------------------------------------------------

local function enter(id, job, state, wait)
  job[STATE], job[TOKEN], job[DUE_AT], changed[id] = state, 0, wait and now + wait or 0, true
  job[GRACE], job[IS_ALONE], job[IS_CANCELLED] = 0, false, false
  if state == 'delayed' then job[PROMOTE_AT] = job[DUE_AT] end
  hint(job[TYPE], state)
end

local function append(id, job, line)
  job[LINES], changed[id] = job[LINES] + 1, true
  job_fields[id .. ':' .. text(job[LINES])] = line
  if job[LINES] > LOG_LINES then job_fields[id .. ':' .. text(job[LINES] - LOG_LINES)] = false end
end

local function fail(id, job, message)
  job[FAILED_AT], job_fields[id .. ':e'] = now, message
  append(id, job, 'error | ' .. message)
end

local function remove(id, job)
  local key = get(JOBS, job_fields, id .. ':k')
  if key then job_fields[key] = false end
  for _, suffix in ipairs({':d', ':r', ':e', ':k'}) do job_fields[id .. suffix] = false end
  for number = math.max(1, job[LINES] - LOG_LINES + 1), job[LINES] do job_fields[id .. ':' .. text(number)] = false end
  jobs[id], changed[id] = false, true
  emit('remove', id, job[TYPE])
end

-- Says whether the job has failed.
local function lose_lease(id, job)
  job[LOST] = job[LOST] + 1
  if job[LOST] < LOST_LEASES or not job[IS_ALONE] then
    enter(id, job, 'inactive')
    append(id, job, 'lease lost | its worker died or stalled')
    return false
  end
  enter(id, job, 'failed')
  emit('failed', id, job[TYPE], LOST_LEASES_ERROR)
  fail(id, job, LOST_LEASES_ERROR)
  return true
end

-- Changes. A reply is its name and some numbers. ---------------------------------------------------------------------

local DONE = {'done', {}}
local of_queue, of_job = {}, {}

-- By type, how far claims have come through INDEX, which this script has not changed yet.
local taken = {}

function of_queue.claim(claim)
  local job_type, claimed = claim.job_type, {0}
  local consumer = current_consumer(job_type)
  if consumer and consumer.token ~= WORKERS then return held_by(consumer) end
  if not consumer or consumer.ends_at <= now + WORKERS_LEASE / 2 then
    put_consumer(job_type, {token = WORKERS, renewed_at = now, ends_at = now + WORKERS_LEASE, grace = 0})
  end
  if pauses[job_type] or call('ZSCORE', PAUSED, job_type) then return {'claimed', claimed} end
  local skip, lanes, ids = taken[job_type] or 0, job_type .. '\0', {}
  local members = call('ZRANGEBYLEX', INDEX, '[' .. lanes .. 'A', '(' .. lanes .. 'a', 'LIMIT', skip, claim.limit)
  for i = 1, #members do ids[i] = members[i]:sub(#lanes + 3) end
  load(ids, members)
  if #members < claim.limit and not get(META, meta_fields, 'hungry:' .. job_type) then
    meta_fields['hungry:' .. job_type] = '1'
  end
  local passed, length, lease = 0, 1, claim.lease
  for _, id in ipairs(ids) do
    local job = jobs[id]
    local is_ready = job and job[STATE] == 'inactive'
    if is_ready and not fits(job[BYTES]) then break end
    passed = passed + 1
    if is_ready then
      enter(id, job, 'active', lease.length)
      job[TOKEN], job[GRACE], job[STARTED_AT], job[PROGRESS] = claim.token, lease.grace, now, 0
      emit('start', id, job_type)
      claimed[length + 1], claimed[length + 2], claimed[length + 3] = id + 0, job[ATTEMPTS], job[LOST]
      length, definitions[#definitions + 1] = length + 3, id .. ':d'
      if job[LOST] + 1 >= LOST_LEASES then break end
    end
  end
  taken[job_type] = skip + passed
  if length > 1 then grant(now + lease.length) end
  if passed < #members or passed == claim.limit then claimed[1] = 1 end
  return {'claimed', claimed}
end

function of_queue.renew(renew)
  local ids, lost, lease = {}, {}, renew.lease
  for i, claim in ipairs(renew.claims) do ids[i] = text(claim[1]) end
  load(ids)
  for i, id in ipairs(ids) do
    local job = jobs[id]
    if job and job[TOKEN] == renew.claims[i][2] then
      job[DUE_AT], job[GRACE], changed[id] = now + lease.length, lease.grace, changed[id] or 'lease'
    else
      lost[#lost + 1] = i - 1
    end
  end
  grant(now + lease.length)
  return {'renewed', lost}
end

function of_queue.read(read)
  local job_type, lease = read.job_type, read.lease
  local consumer, active = current_consumer(job_type), job_type .. '\0' .. LETTERS.active
  if consumer then
    local is_own = consumer.token == read.token or read.is_starting and consumer.state_id == read.state_id
    if not is_own then return held_by(consumer) end
  elseif call('ZLEXCOUNT', INDEX, '[' .. active, '(' .. active .. '~') > 0 then
    return held_by({renewed_at = now})
  end
  grant(now + lease.length)
  put_consumer(job_type, {
    token = read.token, state_id = read.state_id, workflow = read.workflow,
    renewed_at = now, ends_at = now + lease.length, grace = lease.grace,
  })
  return DONE
end

function of_queue.leave(leave)
  local consumer = stored_consumer(leave.job_type)
  if consumer and consumer.token == leave.token then meta_fields['consumer:' .. leave.job_type] = false end
  return DONE
end

function of_job.isolate(id, job, change)
  job[IS_ALONE], changed[id] = change.is_alone, true
end

function of_job.settle(id, job, settle)
  local to, failure = settle.to, settle.error
  if job[STATE] == 'complete' and to ~= 'complete' then job_fields[id .. ':r'] = false end
  if job[STATE] == 'active' then
    if type(settle.guard) == 'table' then emit('taken', id, job[TYPE]) end
    job[DURATION] = math.max(0, now - job[STARTED_AT])
    if to == 'complete' then work_time = work_time + job[DURATION] end
  end
  if settle.attempts == 'add' then job[ATTEMPTS] = job[ATTEMPTS] + 1 end
  if settle.attempts == 'reset' then job[ATTEMPTS], job[LOST], job[PROGRESS] = 0, 0, 0 end
  local stays_cancelled = job[IS_CANCELLED] and to == 'failed'
  enter(id, job, to, settle.wait)
  job[IS_CANCELLED] = settle.cancels or stays_cancelled
  if to == 'complete' then
    job[PROGRESS] = 100
    emit('complete', id, job[TYPE])
  elseif to == 'failed' or settle.attempts == 'add' then
    emit(to == 'failed' and 'failed' or 'failed_attempt', id, job[TYPE], failure and failure[2])
  end
  if to == 'complete' and settle.wait == 0 then return remove(id, job) end
  if failure then return fail(id, job, failure[1]) end
  if settle.result then job_fields[id .. ':r'] = settle.result end
  if job[FAILED_AT] > 0 and (to == 'complete' or settle.attempts == 'reset') then job_fields[id .. ':e'] = false end
end

function of_job.progress(id, job, progress)
  job[PROGRESS], changed[id] = progress.percent, true
  emit('progress', id, job[TYPE], text(progress.percent))
end

function of_job.log(id, job, log)
  append(id, job, log.line)
end

function of_job.prioritize(id, job, change)
  job[PRIORITY], changed[id] = change.priority, true
end

of_job.remove = remove

function of_queue.pause(pause)
  pauses[pause.job_type] = pause.paused and 0
  if not pause.paused then hint(pause.job_type, 'inactive') end
  return DONE
end

local function forget_senders()
  for _, name in ipairs(call('ZRANGEBYSCORE', SENDERS, '-inf', text(now), 'LIMIT', 0, 100)) do
    local _, seen = unpack_value(call('HGET', META, name) or pack(0, 0))
    if name ~= sender and seen + SENDER_MEMORY <= now then
      meta_fields[name] = false
      drop(SENDERS, name)
    else
      add(SENDERS, text(now + SENDER_MEMORY), name)
    end
  end
end

local function soonest(key)
  return tonumber(call('ZRANGEBYSCORE', key, '-inf', '(+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2])
end

function of_queue.sweep(sweep)
  local ids, lines = call('ZRANGEBYSCORE', DUE, '-inf', text(now), 'LIMIT', 0, sweep.limit), 0
  local numbers, types = {now, 0, 0}, {}
  observe()
  load(ids)
  for _, id in ipairs(ids) do
    local job = jobs[id]
    if job and job[DUE_AT] > 0 and job[DUE_AT] <= now and lines < 10 * sweep.limit then
      if job[STATE] == 'complete' then
        lines = lines + math.min(job[LINES], LOG_LINES)
        remove(id, job)
      elseif job[STATE] == 'active' and resumed_at + job[GRACE] > now then
        job[DUE_AT], job[GRACE], changed[id] = resumed_at + job[GRACE], math.floor(job[GRACE] / 2), 'lease'
        grant(job[DUE_AT])
      elseif job[STATE] == 'active' then
        local count = #numbers
        numbers[count + 1], numbers[count + 2], types[#types + 1] = id + 0, lose_lease(id, job) and 1 or 0, job[TYPE]
      else
        enter(id, job, 'inactive')
        emit('promotion', id, job[TYPE])
      end
    end
  end
  forget_senders()
  local next_due, next_schedule = soonest(DUE), soonest(SCHEDULES)
  if next_schedule and next_schedule > now then next_due = math.min(next_due or next_schedule, next_schedule) end
  numbers[2], numbers[3] = next_due or 0, next_schedule and next_schedule <= now and 1 or 0
  return {'swept', numbers, types}
end

function of_queue.schedule(schedule)
  local field = 'schedule:' .. schedule.name
  if get(META, meta_fields, field) ~= schedule.definition then
    meta_fields[field], schedule_times[schedule.name] = schedule.definition, schedule.next_at
  end
  return DONE
end

function of_queue.unschedule(schedule)
  meta_fields['schedule:' .. schedule.name], schedule_times[schedule.name] = false, false
  return DONE
end

function of_queue.fault(fault)
  emit('error', 0, fault.job_type, fault.message)
  return DONE
end

-- Changes the job if it exists and passes the guard: a token, or a list of states.
local function with_job(change)
  local job, guard = jobs[change.id], change.guard or change.token
  if not job then return {'not_found', {}} end
  if type(guard) == 'number' and guard ~= job[TOKEN] then return {'stale', {}} end
  if type(guard) == 'table' and not table.concat(guard, ' '):find('%f[%a]' .. job[STATE]) then return {job[STATE], {}} end
  of_job[change.op](change.id, job, change)
  return DONE
end

-- Decide -------------------------------------------------------------------------------------------------------------

local ids = {}
for _, change in ipairs(changes) do
  if change.id then
    change.id = text(change.id)
    ids[#ids + 1] = change.id
  end
end
load(ids)
for i, change in ipairs(changes) do
  replies[i] = change.id and with_job(change) or of_queue[change.op](change)
end

-- All jobs that fall due at once share the text of that time.
local times = {}

for id, how in pairs(changed) do
  local job = jobs[id]
  local new_member, due = job and member(id, job), job and job[DUE_AT] or 0
  if job and how ~= 'lease' then job[UPDATED_AT] = now end
  job_fields[id] = job and pack(job)
  if new_member ~= old_members[id] then
    drop(INDEX, old_members[id])
    if job then add(INDEX, '0', new_member) end
  end
  if due > 0 and due ~= old_dues[id] then
    times[due] = times[due] or text(due)
    add(DUE, times[due], id)
  elseif due == 0 and old_dues[id] > 0 then
    drop(DUE, id)
  end
end
for key, scores in pairs({[PAUSED] = pauses, [SCHEDULES] = schedule_times}) do
  for name, score in pairs(scores) do
    if score then add(key, text(score), name) else drop(key, name) end
  end
end
if work_time > (tonumber(meta[4]) or 0) then meta_fields.work_time = text(work_time) end

definitions = call_in_parts('HMGET', JOBS, definitions, {})
if not (next(changed) or next(meta_fields) or next(added) or next(removed) or events[1]) then
  return {last_event, pack(replies), definitions}
end

-- Write --------------------------------------------------------------------------------------------------------------

-- Deletes the fields that are false, and returns the others with their values.
local function after_deleting(key, fields)
  local set, deleted, length = {}, {}, 0
  for field, value in pairs(fields) do
    if value then
      set[length + 1], set[length + 2], length = field, value, length + 2
    else
      deleted[#deleted + 1] = field
    end
  end
  call_in_parts('HDEL', key, deleted)
  return set
end

-- A full server refuses a script only at its first write, and only if that may take memory. With a deletion first,
-- these go through, and can make room.
meta_fields[''] = false
local packed = record(after_deleting(META, meta_fields))
call_in_parts('HSET', JOBS, after_deleting(JOBS, job_fields))
for key, members in pairs(removed) do call_in_parts('ZREM', key, members) end
for key, members in pairs(added) do call_in_parts('ZADD', key, members) end
return {last_event, packed, definitions}
