-- The reads that take more than one command. ARGV[1] names one.
local read = {}

function read.jobs()
  local found = {}
  for i = 2, #ARGV do
    local id = ARGV[i]
    local packed = call('HGET', JOBS, id)
    if packed then
      local job = status_of(id, packed)
      if not fits(job[BYTES] + call('HSTRLEN', JOBS, id .. ':r')) then break end
      found[i - 1] = {id, pack(job), unpack(call('HMGET', JOBS, id .. ':d', id .. ':r', id .. ':e'))}
    else
      found[i - 1] = false
    end
  end
  return found
end

function read.events(after)
  local entries = {}
  while #entries < ENTRIES_PER_READ do
    local page = call('XRANGE', EVENTS, '(' .. after, '+', 'COUNT', 8)
    for _, entry in ipairs(page) do
      local packed = entry[2][2]
      if not fits(#packed) then return entries end
      entries[#entries + 1], after = packed, entry[1]
    end
    if #page < 8 then break end
  end
  return entries
end

function read.log(id)
  local status = call('HGET', JOBS, id)
  local lines = status and unpack_value(status)[LINES] or 0
  local fields = {}
  for number = math.max(1, lines - LOG_LINES + 1), lines do fields[#fields + 1] = format('%s:%d', id, number) end
  return lines > 0 and call('HMGET', JOBS, unpack(fields)) or {}
end

-- The lanes that have jobs, of one type or of all, and the state of each. It skips through the index.
local function lanes_of(job_type)
  local states = {d = 'delayed', a = 'active', c = 'complete', f = 'failed'}
  local from, to, lanes = job_type and '[' .. job_type .. '\0' or '(', job_type and '(' .. job_type .. '\1' or '+', {}
  while true do
    local found = call('ZRANGEBYLEX', INDEX, from, to, 'LIMIT', 0, 1)[1]
    if not found then return lanes end
    local prefix = found:sub(1, found:find('\0', 1, true) + 1)
    lanes[#lanes + 1], from = {prefix = prefix, state = states[prefix:sub(-1)] or 'inactive'}, '(' .. prefix .. '~'
  end
end

-- A bound for the ids of a lane.
local function bound(lane, id)
  id = format('%d', id)
  return '[' .. lane.prefix .. char(96 + #id) .. id
end

-- Merges the lanes. It finds the ends of the page by bisection, so that a late page is about as quick as the first.
function read.ids(after, skip, take, newest_first, state, job_type)
  local lanes, last_id = {}, tonumber(call('HGET', META, 'id')) or 0
  for _, lane in ipairs(lanes_of(job_type)) do
    if state == '' or lane.state == state then lanes[#lanes + 1] = lane end
  end
  skip, take, newest_first = tonumber(skip), tonumber(take), newest_first == '1'

  local lowest, highest = 1, last_id
  if newest_first then highest = math.min(last_id, after - 1) else lowest = after + 1 end
  local possible = math.max(0, highest - lowest + 1)

  -- The ids from the `first` to the `last` possible one in the listing's direction, as bounds.
  local function span(lane, first, last)
    if newest_first then return bound(lane, highest + 1 - last), bound(lane, highest + 1 - first) end
    return bound(lane, lowest - 1 + first), bound(lane, lowest - 1 + last)
  end
  -- How many of the possible ids it takes to have that many jobs.
  local function reach(jobs)
    local low, high = math.min(jobs, possible), possible
    while jobs > 0 and low < high do
      local middle, count = math.floor((low + high) / 2), 0
      for _, lane in ipairs(lanes) do count = count + call('ZLEXCOUNT', INDEX, span(lane, 1, middle)) end
      if count >= jobs then high = middle else low = middle + 1 end
    end
    return low
  end

  local first, last, ids = reach(skip) + 1, #lanes * take > 10000 and reach(skip + take) or possible, {}
  for _, lane in ipairs(first <= last and lanes or {}) do
    local low, high = span(lane, first, last)
    local found = newest_first and call('ZREVRANGEBYLEX', INDEX, high, low, 'LIMIT', 0, take)
      or call('ZRANGEBYLEX', INDEX, low, high, 'LIMIT', 0, take)
    for _, job in ipairs(found) do ids[#ids + 1] = tonumber(job:sub(#lane.prefix + 2)) end
  end
  table.sort(ids, newest_first and function(a, b) return a > b end or nil)
  return {unpack(ids, 1, math.min(take, #ids))}
end

-- The counts of one type or of all, in the order of `State::ALL`.
local function counts_of(job_type)
  local counts = {inactive = 0, delayed = 0, active = 0, complete = 0, failed = 0}
  for _, lane in ipairs(lanes_of(job_type)) do
    counts[lane.state] = counts[lane.state] + call('ZLEXCOUNT', INDEX, '[' .. lane.prefix, '(' .. lane.prefix .. '~')
  end
  return {counts.inactive, counts.delayed, counts.active, counts.complete, counts.failed}
end

function read.counts(job_type)
  return {counts_of(job_type), call('HGET', META, 'work_time') or 0}
end

function read.types(after)
  local types = {}
  while #types < NAMES_PER_READ do
    local found = call('ZRANGEBYLEX', INDEX, '[' .. after .. '\1', '+', 'LIMIT', 0, 1)[1]
    if not found then break end
    after = found:sub(1, found:find('\0', 1, true) - 1)
    types[#types + 1] = {after, counts_of(after)}
  end
  return types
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
    if times[i] == '' or not fits(call('HSTRLEN', META, field)) then break end
    schedules[#schedules + 1] = {times[i], tonumber(times[i + 1]), call('HGET', META, field)}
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

return read[ARGV[1]](unpack(ARGV, 2, math.min(#ARGV, 7)))
