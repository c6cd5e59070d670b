-- The reads that take more than one command. ARGV[1] names one.
local read = {}

function read.jobs()
  local found = {}
  for i = 2, #ARGV do
    local id = ARGV[i]
    local fields = call('HMGET', JOBS, id, id .. ':d', id .. ':r', id .. ':e')
    if fields[1] then found[#found + 1] = {id, unpack(fields)} end
  end
  return found
end

function read.log(id)
  local status = call('HGET', JOBS, id)
  local lines = status and unpack_value(status)[LINES] or 0
  local fields = {}
  for number = math.max(1, lines - LOG_LINES + 1), lines do fields[#fields + 1] = id .. ':' .. text(number) end
  return lines > 0 and call('HMGET', JOBS, unpack(fields)) or {}
end

local function count_of(job_type, state)
  local prefix = type_prefix(job_type, state)
  return call('ZLEXCOUNT', BY_TYPE, '[' .. prefix, '(' .. prefix .. '\255')
end

-- By rank rather than by offset, so that a late page is as quick as the first.
function read.ids(skip, take, newest_first, state, job_type)
  local key, before, count = BY_STATE[state] or ALL, 0
  if job_type then
    key, count = BY_TYPE, count_of(job_type, state)
    before = call('ZLEXCOUNT', key, '-', '(' .. type_prefix(job_type, state))
  else
    count = call('ZCARD', key)
  end
  skip, take = tonumber(skip), math.min(tonumber(take), count - tonumber(skip))
  if take <= 0 then return {} end
  local first = before + (newest_first == '1' and count - skip - take or skip)
  local ids = call('ZRANGE', key, text(first), text(first + take - 1))
  for i = 1, job_type and #ids or 0 do ids[i] = ids[i]:sub(#job_type + 4) end
  return ids
end

function read.counts(job_type)
  local counts = {}
  for i, state in ipairs({'inactive', 'delayed', 'active', 'complete', 'failed'}) do
    counts[i] = job_type and count_of(job_type, state) or call('ZCARD', BY_STATE[state])
  end
  return {counts, call('HGET', META, 'work_time') or 0}
end

-- The next so many types after one, by skipping through the index.
function read.types(after, limit)
  local types = {}
  while #types < tonumber(limit) do
    local member = call('ZRANGEBYLEX', BY_TYPE, '[' .. after .. '\1', '+', 'LIMIT', 0, 1)[1]
    if not member then break end
    after = member:sub(1, member:find('\0', 1, true) - 1)
    types[#types + 1] = after
  end
  return types
end

function read.schedules()
  local times, schedules = call('ZRANGE', SCHEDULES, 0, -1, 'WITHSCORES'), {}
  for i = 1, #times, 2 do
    schedules[#schedules + 1] = {times[i], times[i + 1], call('HGET', META, 'schedule:' .. times[i])}
  end
  return schedules
end

-- The format's version, after a look at each key that fails if it is of another type.
function read.version()
  call('HLEN', JOBS)
  call('XLEN', EVENTS)
  for i = 3, #KEYS do
    if KEYS[i] ~= EVENTS then call('ZCARD', KEYS[i]) end
  end
  return call('HGET', META, 'version')
end

return read[ARGV[1]](unpack(ARGV, 2, math.min(#ARGV, 6)))
