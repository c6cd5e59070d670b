-- The changes that add jobs: `Save` and `FireSchedule`. The further fields of META are hungry:TYPE for each of their
-- types. Such a field exists while a worker waits for that type, and only then does a new job log a hint.

local last_id = tonumber(meta[2]) or 0
-- The arguments of the commands that write JOBS, INDEX and DUE, and the fields to delete from META.
local job_fields, index_members, due_members, notified = {}, {}, {}, {}
-- The next time of each schedule that this script has fired, and the id for each idempotency key that it has added.
local fired, new_keys = {}, {}
local has_waiting_worker, has_delayed = {}, false
for i = 5, #ARGV do has_waiting_worker[ARGV[i]] = meta[i + 1] end

-- Adds a job, unless its type has one with its idempotency key, and returns the reply.
local function save(new)
  local job_type = new.job_type
  local key = new.key and 'key:' .. job_type .. '\0' .. new.key
  local existing_id = key and (new_keys[key] or call('HGET', JOBS, key))
  if existing_id then return {'saved', {tonumber(existing_id)}} end

  last_id = last_id + 1
  local id = format('%d', last_id)
  -- The fields of a status, in the order that `keys.lua` gives.
  local job = {job_type, 'inactive', new.priority, 0, 0, 0, 0, 0, 0, 0, now, now + new.delay, 0, now, 0,
    #new.definition, 0, false, false}
  if new.delay > 0 then
    job[STATE], job[DUE_AT] = 'delayed', now + new.delay
    due_members[#due_members + 1] = format('%d', job[DUE_AT])
    due_members[#due_members + 1] = id
    if not has_delayed then
      events[#events + 1] = {'delayed', 0, job_type, ''}
      has_delayed = true
    end
  elseif has_waiting_worker['hungry:' .. job_type] then
    events[#events + 1] = {'ready', 0, job_type, ''}
    has_waiting_worker['hungry:' .. job_type] = false
    notified[#notified + 1] = 'hungry:' .. job_type
  end

  local count = #job_fields
  job_fields[count + 1], job_fields[count + 2] = id, pack(job)
  job_fields[count + 3], job_fields[count + 4] = id .. ':d', new.definition
  if key then
    new_keys[key] = id
    job_fields[count + 5], job_fields[count + 6] = key, id
    job_fields[count + 7], job_fields[count + 8] = id .. ':k', key
  end
  index_members[#index_members + 1] = '0'
  index_members[#index_members + 1] = index_member(id, job)
  return {'saved', {last_id}}
end

for i, change in ipairs(changes) do
  if change.op == 'save' then
    replies[i] = save(change)
  elseif fired[change.name] or tonumber(call('ZSCORE', SCHEDULES, change.name)) ~= change.at then
    replies[i] = {'stale', {}}
  else
    replies[i], fired[change.name] = save(change.job), change.next_at
  end
end

-- A full server refuses a script only at its first write, so it refuses these whole.
local packed = commit_request({'id', format('%d', last_id)})
call_in_chunks('HSET', JOBS, job_fields)
call_in_chunks('ZADD', INDEX, index_members)
call_in_chunks('ZADD', DUE, due_members)
call_in_chunks('HDEL', META, notified)
for name, next_at in pairs(fired) do call('ZADD', SCHEDULES, format('%d', next_at), name) end
return {last_event, packed, {}}
