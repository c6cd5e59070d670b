-- The pending writes. A script does not roll back, so it only reads until it knows all that it will write. The reads
-- here see the store as it will be after the writes so far.

-- `pending` has the new value of each changed field, or false to delete the field. `stored` has the values as read.
local meta_fields, job_fields = {key = META, pending = {}, stored = {}}, {key = JOBS, pending = {}, stored = {}}

local function get_field(hash, field)
  local value = hash.pending[field]
  if value == nil then value = hash.stored[field] end
  if value == nil then
    value = call('HGET', hash.key, field)
    hash.stored[field] = value
  end
  return value
end

-- Reads fields of JOBS with one command, so that `get_field` needs none for them.
local function prefetch_job_fields(fields)
  local stored, values = job_fields.stored, read_job_fields(fields)
  for i = 1, #fields do stored[fields[i]] = values[i] end
end

-- Returns the values of these fields of JOBS.
local function get_job_fields(fields)
  local pending, values = job_fields.pending, read_job_fields(fields)
  for i = 1, #fields do
    local value = pending[fields[i]]
    if value ~= nil then values[i] = value end
  end
  return values
end

-- For each sorted set, the new score of each changed member, or false to remove the member.
local scores = {}
for i = 3, #KEYS do scores[KEYS[i]] = {} end

local function get_score(key, member)
  local score = scores[key][member]
  if score == nil then score = call('ZSCORE', key, member) end
  return score and tonumber(score)
end

local function count_changed_members(key)
  local count = 0
  for _ in pairs(scores[key]) do count = count + 1 end
  return count
end

-- Returns up to `limit` members of a set of times whose time has come, in order. Each has a `name` and a `time`.
local function due_members(key, limit)
  local pending, due = scores[key], {}
  local page_size = limit + count_changed_members(key)
  local stored = call('ZRANGEBYSCORE', key, '-inf', integer_text(now), 'WITHSCORES', 'LIMIT', 0, page_size)
  for i = 1, #stored, 2 do
    if pending[stored[i]] == nil then due[#due + 1] = {name = stored[i], time = tonumber(stored[i + 1])} end
  end
  local stored_count = #due
  for name, time in pairs(pending) do
    if time and tonumber(time) <= now then due[#due + 1] = {name = name, time = tonumber(time)} end
  end
  if #due > stored_count then
    table.sort(due, function(a, b) return a.time < b.time or a.time == b.time and sorts_before(a.name, b.name) end)
  end
  for i = #due, limit + 1, -1 do due[i] = nil end
  return due
end

-- Returns the lowest time in a set of times, which is infinite if the set has only its placeholder.
local function earliest_time(key)
  local pending, earliest = scores[key], math.huge
  local stored = call('ZRANGEBYSCORE', key, '-inf', '(+inf', 'WITHSCORES', 'LIMIT', 0, count_changed_members(key) + 1)
  for i = 1, #stored, 2 do
    if pending[stored[i]] == nil then
      earliest = tonumber(stored[i + 1])
      break
    end
  end
  for _, time in pairs(pending) do
    if time then earliest = math.min(earliest, tonumber(time)) end
  end
  return earliest
end
