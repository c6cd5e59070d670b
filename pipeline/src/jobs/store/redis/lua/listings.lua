-- The reads that list and count jobs. Each serves the method of `JobStore` with the same name.

local read = {}

-- The substates in the order of `Substate::ALL`.
local SUBSTATES = {'scheduled', 'retrying', 'waiting', 'stuck', 'errored', 'holds_sequence', 'cancelled'}
-- The state of the jobs with each letter in INDEX. The jobs with any other letter are inactive.
local STATES_BY_LETTER = {
  a = 'active', c = 'complete', d = 'delayed', r = 'delayed', w = 'delayed', s = 'delayed',
  f = 'failed', h = 'failed', x = 'failed',
}

-- Returns the ranges of jobs of one type or of all. A range has a state, and either a letter and a prefix in INDEX, or
-- a recent claim. The scan of INDEX skips from one prefix to the next.
local function job_ranges(job_type)
  local ranges = {}
  for _, claim in ipairs(recent_claims) do
    if not job_type or claim.job_type == job_type then ranges[#ranges + 1] = {state = 'active', claim = claim} end
  end
  local from, to = job_type and '[' .. job_type .. '\0' or '(', job_type and '(' .. job_type .. '\1' or '+'
  while true do
    local found = call('ZRANGEBYLEX', INDEX, from, to, 'LIMIT', 0, 1)[1]
    if not found then return ranges end
    local prefix = sub(found, 1, string.find(found, '\0', 1, true) + 1)
    local letter = sub(prefix, -1)
    ranges[#ranges + 1] = {state = STATES_BY_LETTER[letter] or 'inactive', letter = letter, prefix = prefix}
    from = '(' .. prefix .. '~'
  end
end

-- Returns the inclusive bound that stands for this id in a range of INDEX.
local function id_bound(range, id)
  return '[' .. range.prefix .. sortable(integer_text(id))
end

-- Returns a recent claim's ids from `low` to `high`, in no order.
local function claimed_ids(claim, low, high)
  local ids = {}
  for id in pairs(jobs_of_claim(claim)) do
    if tonumber(id) >= low and tonumber(id) <= high then ids[#ids + 1] = tonumber(id) end
  end
  return ids
end

local function count_ids(range, low, high)
  if range.claim then return #claimed_ids(range.claim, low, high) end
  return call('ZLEXCOUNT', INDEX, id_bound(range, low), id_bound(range, high))
end

-- Returns the range's ids from `low` to `high`: at least the first `take` in the listing's direction.
local function list_ids(range, take, newest_first, low, high)
  if range.claim then return claimed_ids(range.claim, low, high) end
  local members = newest_first
    and call('ZREVRANGEBYLEX', INDEX, id_bound(range, high), id_bound(range, low), 'LIMIT', 0, take)
    or call('ZRANGEBYLEX', INDEX, id_bound(range, low), id_bound(range, high), 'LIMIT', 0, take)
  for i, member in ipairs(members) do members[i] = tonumber(sub(member, #range.prefix + 2)) end
  return members
end

-- Merges the ranges. It finds the ends of the page by bisection, so that a late page is about as quick as the first.
-- `status` is a state, some substates with spaces between them, or empty for any job.
function read.ids(after, skip, take, newest_first, status, job_type)
  local ranges, letters = {}, {}
  for name in string.gmatch(status, '%S+') do
    if SUBSTATE_LETTERS[name] then letters[SUBSTATE_LETTERS[name]] = true end
  end
  for _, range in ipairs(job_ranges(job_type)) do
    if status == '' or status == range.state or letters[range.letter] then ranges[#ranges + 1] = range end
  end
  skip, take, newest_first = tonumber(skip), tonumber(take), newest_first == '1'

  local lowest, highest = 1, last_id
  if newest_first then highest = math.min(last_id, after - 1) else lowest = after + 1 end
  local possible = math.max(0, highest - lowest + 1)

  -- Returns the lowest and the highest of the possible ids from `first` to `last`, counted in the listing's direction.
  local function id_span(first, last)
    if newest_first then return highest + 1 - last, highest + 1 - first end
    return lowest - 1 + first, lowest - 1 + last
  end
  -- Returns how many of the possible ids it takes to have that many jobs.
  local function ids_needed_for(jobs)
    local low, high = math.min(jobs, possible), possible
    while jobs > 0 and low < high do
      local middle, count = math.floor((low + high) / 2), 0
      for _, range in ipairs(ranges) do count = count + count_ids(range, id_span(1, middle)) end
      if count >= jobs then high = middle else low = middle + 1 end
    end
    return low
  end

  local first, last, ids = ids_needed_for(skip) + 1, possible, {}
  -- Finding the page's end pays only if reading a whole page from every range would be costly.
  if #ranges * take > 10000 then last = ids_needed_for(skip + take) end
  for _, range in ipairs(first <= last and ranges or {}) do
    for _, id in ipairs(list_ids(range, take, newest_first, id_span(first, last))) do ids[#ids + 1] = id end
  end
  table.sort(ids, newest_first and function(a, b) return a > b end or nil)
  for i = #ids, take + 1, -1 do ids[i] = nil end
  return ids
end

-- Returns the counts of one type or of all: those in the order of `State::ALL`, and those of the SUBSTATES.
local function counts_of(job_type)
  local counts, by_letter, substates = {inactive = 0, delayed = 0, active = 0, complete = 0, failed = 0}, {}, {}
  for _, range in ipairs(job_ranges(job_type)) do
    local count = range.claim and range.claim.count or count_ids(range, 1, last_id)
    counts[range.state] = counts[range.state] + count
    if range.letter then by_letter[range.letter] = (by_letter[range.letter] or 0) + count end
  end
  for i, name in ipairs(SUBSTATES) do substates[i] = by_letter[SUBSTATE_LETTERS[name]] or 0 end
  return {counts.inactive, counts.delayed, counts.active, counts.complete, counts.failed}, substates
end

function read.counts(job_type)
  local counts = counts_of(job_type)
  return {counts, work_time}
end

-- Returns the first type after this one that has jobs, in INDEX or in a recent claim.
local function next_type(after)
  local member = call('ZRANGEBYLEX', INDEX, '[' .. after .. '\1', '+', 'LIMIT', 0, 1)[1]
  local found = member and sub(member, 1, string.find(member, '\0', 1, true) - 1)
  for _, claim in ipairs(recent_claims) do
    if sorts_before(after, claim.job_type) and (not found or sorts_before(claim.job_type, found)) then
      found = claim.job_type
    end
  end
  return found
end

function read.types(after)
  local types = {}
  while #types < NAMES_PER_READ do
    after = next_type(after)
    if not after then break end
    local counts, substates = counts_of(after)
    local packed = call('HGET', META, 'consumer:' .. after)
    local consumer = packed and unpack_value(packed)
    local reader = consumer and consumer.token ~= WORKERS_TOKEN and {consumer.workflow, consumer.ends_at}
    types[#types + 1] = {after, counts, substates, reader}
  end
  return types
end

-- Lists the groups that have a turn, and then the parked ones. `groups.lua` has the form of their members and records.
function read.groups(job_type)
  local groups = {}
  for _, kind in ipairs({'\1', '\3'}) do
    local prefix, is_parked = kind .. job_type .. '\0', kind == '\3'
    local bound, room = '(' .. kind .. job_type .. '\1', NAMES_PER_READ - #groups
    for _, member in ipairs(call('ZRANGEBYLEX', GROUPS, '[' .. prefix, bound, 'LIMIT', 0, room)) do
      local key = sub(member, #prefix + 1)
      -- A turn has a priority's capital and a sortable number before the key.
      if not is_parked then key = sub(key, byte(key, 2) - 96 + 3) end
      local record = unpack_value(call('HGET', JOBS, 'group:' .. job_type .. '\0' .. key))
      local _, behind = string.gsub(record[3], '[A-Z]', '')
      groups[#groups + 1] = {key, 1 + behind + record[4], is_parked and 1 or 0}
    end
  end
  return groups
end

function read.history()
  local fields = {}
  for slot = 1, HISTORY_MINUTES do fields[slot] = format('history:%d', slot - 1) end
  return call('HMGET', META, unpack(fields))
end
