-- The changes that add jobs: `Save` and `Fire`. The further fields of META are hungry:TYPE for each of their types.

local last_id = tonumber(meta[2]) or 0
local fields, members, due, fed, fired, keys = {}, {}, {}, {}, {}, {}
local hungry, has_delayed = {}, false
for i = 4, #ARGV do hungry[ARGV[i]] = meta[i + 2] end

local function save(new)
  local job_type, key = new.job_type, new.key and 'key:' .. new.job_type .. '\0' .. new.key
  local first = key and (keys[key] or call('HGET', JOBS, key))
  if first then return {'saved', {tonumber(first)}} end

  last_id = last_id + 1
  local id, count = format('%d', last_id), #fields
  local job = {job_type, 'inactive', new.priority, 0, 0, 0, 0, 0, 0, 0, now, now + new.delay, 0, now, 0,
    #new.definition, 0, false, false}
  if new.delay > 0 then
    job[STATE], job[DUE_AT] = 'delayed', now + new.delay
    due[#due + 1] = format('%d', job[DUE_AT])
    due[#due + 1] = id
    if not has_delayed then events[#events + 1], has_delayed = {'delayed', 0, job_type, ''}, true end
  elseif hungry['hungry:' .. job_type] then
    events[#events + 1] = {'ready', 0, job_type, ''}
    hungry['hungry:' .. job_type], fed[#fed + 1] = false, 'hungry:' .. job_type
  end
  fields[count + 1], fields[count + 2], fields[count + 3], fields[count + 4] = id, pack(job), id .. ':d', new.definition
  if key then
    keys[key], fields[count + 5], fields[count + 6], fields[count + 7], fields[count + 8] = id, key, id, id .. ':k', key
  end
  members[#members + 1] = '0'
  members[#members + 1] = member(id, job)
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
local packed = record({'id', format('%d', last_id)})
call_in_parts('HSET', JOBS, fields)
call_in_parts('ZADD', INDEX, members)
call_in_parts('ZADD', DUE, due)
call_in_parts('HDEL', META, fed)
for name, next_at in pairs(fired) do call('ZADD', SCHEDULES, format('%d', next_at), name) end
return {last_event, packed, {}}
