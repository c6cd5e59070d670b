-- The reads that take more than one command. ARGV[1] names the read, and the other arguments are passed to it. Each
-- serves the method of `JobStore` with the same name.
local read = {}

function read.jobs()
  local found = {}
  for i = 2, #ARGV do
    local id = ARGV[i]
    local packed = call('HGET', JOBS, id)
    if packed then
      local job = unpack_status(id, packed)
      if not fits_in_reply(job[BYTES] + call('HSTRLEN', JOBS, id .. ':r')) then break end
      job[UNDONE_CALLS] = nil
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
      if not fits_in_reply(#packed) then return entries end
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

-- Returns one page of the job's undone calls, each with its count. Calls are only ever appended, so pages do not shift.
function read.undo_counts(id, skip)
  local status, counts = call('HGET', JOBS, id), {}
  local undone_calls = status and unpack_value(status)[UNDONE_CALLS] or 0
  for number = skip + 1, math.min(undone_calls, skip + NAMES_PER_READ) do
    local key = call('HGET', JOBS, format('%s:u%d', id, number))
    counts[#counts + 1] = {key, call('HGET', JOBS, id .. ':u:' .. key)}
  end
  return counts
end

-- Returns the ranges of INDEX that have jobs, of one type or of all, each with its prefix and state. It skips from one
-- prefix to the next.
local function index_ranges(job_type)
  local states = {d = 'delayed', a = 'active', c = 'complete', f = 'failed'}
  local from, to, ranges = job_type and '[' .. job_type .. '\0' or '(', job_type and '(' .. job_type .. '\1' or '+', {}
  while true do
    local found = call('ZRANGEBYLEX', INDEX, from, to, 'LIMIT', 0, 1)[1]
    if not found then return ranges end
    local prefix = found:sub(1, found:find('\0', 1, true) + 1)
    ranges[#ranges + 1], from = {prefix = prefix, state = states[prefix:sub(-1)] or 'inactive'}, '(' .. prefix .. '~'
  end
end

-- Returns the inclusive bound that stands for this id in a range.
local function id_bound(range, id)
  id = format('%d', id)
  return '[' .. range.prefix .. char(96 + #id) .. id
end

-- Merges the ranges. It finds the ends of the page by bisection, so that a late page is about as quick as the first.
function read.ids(after, skip, take, newest_first, state, job_type)
  local ranges, last_id = {}, tonumber(call('HGET', META, 'id')) or 0
  for _, range in ipairs(index_ranges(job_type)) do
    if state == '' or range.state == state then ranges[#ranges + 1] = range end
  end
  skip, take, newest_first = tonumber(skip), tonumber(take), newest_first == '1'

  local lowest, highest = 1, last_id
  if newest_first then highest = math.min(last_id, after - 1) else lowest = after + 1 end
  local possible = math.max(0, highest - lowest + 1)

  -- Returns the bounds of the ids from the `first` to the `last` possible one, counted in the listing's direction.
  local function id_span(range, first, last)
    if newest_first then return id_bound(range, highest + 1 - last), id_bound(range, highest + 1 - first) end
    return id_bound(range, lowest - 1 + first), id_bound(range, lowest - 1 + last)
  end
  -- Returns how many of the possible ids it takes to have that many jobs.
  local function ids_needed_for(jobs)
    local low, high = math.min(jobs, possible), possible
    while jobs > 0 and low < high do
      local middle, count = math.floor((low + high) / 2), 0
      for _, range in ipairs(ranges) do count = count + call('ZLEXCOUNT', INDEX, id_span(range, 1, middle)) end
      if count >= jobs then high = middle else low = middle + 1 end
    end
    return low
  end

  local first, last, ids = ids_needed_for(skip) + 1, possible, {}
  -- Finding the page's end pays only if reading a whole page from every range would be costly.
  if #ranges * take > 10000 then last = ids_needed_for(skip + take) end
  for _, range in ipairs(first <= last and ranges or {}) do
    local low, high = id_span(range, first, last)
    local found = newest_first and call('ZREVRANGEBYLEX', INDEX, high, low, 'LIMIT', 0, take)
      or call('ZRANGEBYLEX', INDEX, low, high, 'LIMIT', 0, take)
    for _, job in ipairs(found) do ids[#ids + 1] = tonumber(job:sub(#range.prefix + 2)) end
  end
  table.sort(ids, newest_first and function(a, b) return a > b end or nil)
  return {unpack(ids, 1, math.min(take, #ids))}
end

-- Returns the counts of one type or of all, in the order of `State::ALL`.
local function counts_of(job_type)
  local counts = {inactive = 0, delayed = 0, active = 0, complete = 0, failed = 0}
  for _, range in ipairs(index_ranges(job_type)) do
    counts[range.state] = counts[range.state] + call('ZLEXCOUNT', INDEX, '[' .. range.prefix, '(' .. range.prefix .. '~')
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
    if times[i] == '' or not fits_in_reply(call('HSTRLEN', META, field)) then break end
    schedules[#schedules + 1] = {times[i], tonumber(times[i + 1]), call('HGET', META, field)}
  end
  return schedules
end

-- Returns the layout's version. It first looks at each key, which fails if the key is of another type.
function read.version()
  call('HLEN', JOBS)
  call('XLEN', EVENTS)
  for i = 3, #KEYS do
    if KEYS[i] ~= EVENTS then call('ZCARD', KEYS[i]) end
  end
  return call('HGET', META, 'version')
end

return read[ARGV[1]](unpack(ARGV, 2, math.min(#ARGV, 7)))
