-- The other reads, and the end of the script that reads. ARGV[1] names the read, and the other arguments are passed to
-- it. Each serves the method of `JobStore` with the same name.

local function get_status(id)
  local packed = call('HGET', JOBS, id)
  return packed and unpack_status(id, packed)
end

-- Packs a status as a map with the fields of `JobStatus`. A sequence is a linked list here, so every job in one has the
-- position 1.
local function pack_for_reply(job)
  job.details = {
    grace = job.grace, is_alone = job.is_alone, has_failure_hook = job.has_failure_hook, is_failing = job.is_failing,
    is_cancelled = job.is_cancelled, group = job.group or nil, debounce_key = job.debounce_key or nil,
    run = job.run or nil,
    sequence = job.sequence and {
      key = job.sequence, continues_after_failure = job.continues_after_failure,
      position = job.is_in_sequence and 1 or 0, is_blocked = job.previous ~= false,
    } or nil,
  }
  job.recent_claim, job.run = nil, nil
  return pack(job)
end

function read.jobs()
  local found = {}
  for i = 2, #ARGV do
    local id = ARGV[i]
    local job = get_status(id)
    if job and not fits_in_reply(job.bytes + call('HSTRLEN', JOBS, id .. ':r')) then break end
    found[i - 1] = job and {id, pack_for_reply(job), unpack(call('HMGET', JOBS, id .. ':d', id .. ':r', id .. ':e'))}
  end
  return found
end

function read.events(after)
  local entries = {}
  while #entries < ENTRIES_PER_READ do
    local page = call('XRANGE', EVENTS, '(' .. after, '+', 'COUNT', 8)
    for _, entry in ipairs(page) do
      local packed = entry[2][2]
      if not fits_in_reply(#packed) then return entries end
      entries[#entries + 1], after = packed, entry[1]
    end
    if #page < 8 then break end
  end
  return entries
end

function read.log(id)
  local job, fields = get_status(id), {}
  local lines = job and job.lines or 0
  for number = math.max(1, lines - LOG_LINES + 1), lines do fields[#fields + 1] = format('%s:%d', id, number) end
  return lines > 0 and call('HMGET', JOBS, unpack(fields)) or {}
end

-- Returns how many entries the job has, and one page of them. Entries are only ever appended, so pages do not shift.
function read.entries(id, skip)
  local job, entries = get_status(id), {}
  local count = job and job.entries or 0
  for number = skip + 1, math.min(count, skip + NAMES_PER_READ) do
    local name = call('HGET', JOBS, format('%s:u%d', id, number))
    local value = call('HGET', JOBS, id .. ':u:' .. name)
    if not fits_in_reply(#name + #value) then break end
    entries[#entries + 1] = {name, value}
  end
  return {count, entries}
end

function read.id_of_key(field)
  return call('HGET', JOBS, field)
end

-- Returns the limits as a MessagePack map, or nil if the type has none.
function read.limits(job_type)
  local packed = call('HGET', META, 'type:' .. job_type)
  local limits = packed and unpack_value(packed)[1]
  return limits and next(limits) ~= nil and pack(limits)
end

function read.workers(after, time)
  local workers, now = {}, current_time(time)
  repeat
    local page = call('ZRANGEBYLEX', WORKERS, '(' .. after, '+', 'LIMIT', 0, NAMES_PER_READ - #workers)
    for _, id in ipairs(page) do
      local seen_at, listed_until, description = unpack_value(call('HGET', META, 'worker:' .. id))
      if listed_until > now then workers[#workers + 1] = {id, seen_at, description} end
      after = id
    end
  until not page[1] or #workers == NAMES_PER_READ
  return workers
end

function read.paused_types(after)
  return call('ZRANGEBYLEX', PAUSED, '(' .. after, '+', 'LIMIT', 0, NAMES_PER_READ)
end

function read.schedules(after_time, after_name)
  local first = call('ZCOUNT', SCHEDULES, '-inf', '(' .. after_time)
  if tonumber(call('ZSCORE', SCHEDULES, after_name)) == tonumber(after_time) then
    first = call('ZRANK', SCHEDULES, after_name) + 1
  end
  local times, schedules = call('ZRANGE', SCHEDULES, first, first + NAMES_PER_READ - 1, 'WITHSCORES'), {}
  for i = 1, #times, 2 do
    local field = 'schedule:' .. times[i]
    if times[i] == '' or not fits_in_reply(call('HSTRLEN', META, field)) then break end
    local texts = call('HMGET', META, field, 'fired:' .. times[i])
    schedules[#schedules + 1] = {times[i], tonumber(times[i + 1]), texts[1], texts[2]}
  end
  return schedules
end

-- Looks at each key, which fails if the key is of another type.
-- The reply is the namespace's format, or 0 if the namespace is new.
function read.check_keys()
  call('HLEN', JOBS)
  call('XLEN', EVENTS)
  for i = 3, #KEYS do
    if KEYS[i] ~= EVENTS then call('ZCARD', KEYS[i]) end
  end
  return version
end

return read[ARGV[1]](unpack(ARGV, 2, math.min(#ARGV, 7)))
