-- Saves one job that has no group, sequence or debounce key, with as little work as possible. This script stands alone,
-- and writes what `saves.lua` and `commit.lua` would.
--
-- KEYS are META, JOBS, INDEX, EVENTS and DUE. ARGV holds the sender's field, the request's number, the field
-- hungry:TYPE, the job's short status without its time, the job's prefix in INDEX, and its definition. The time, the
-- delay and the field of the idempotency key may follow.
--
-- The script returns the sender's new record, which has the request's number, the time, the last event before the write
-- and the job's id. It returns nil and writes nothing if the request needs the general script: when the store has
-- another format, the sender is new, or the request is resent.

local call, pack, ARGV, KEYS = redis.call, cmsgpack.pack, ARGV, KEYS
local request, now, delay, key = ARGV[2] + 0, ARGV[7], (ARGV[8] or 0) + 0, ARGV[9]

local meta = call('HMGET', KEYS[1], 'version', 'id', 'event', ARGV[1], ARGV[3])
if not meta[4] or meta[1] + 0 ~= VERSION or cmsgpack.unpack(meta[4]) >= request then return false end
local last_event, hungry = (meta[3] or 0) + 0, meta[5]
if now and now ~= '' then
  now = now + 0
else
  local time = call('TIME')
  now = time[1] * 1000 + time[2] / 1000
  now = now - now % 1
end

local existing_id = key and call('HGET', KEYS[2], key)
local number = existing_id and existing_id + 0 or (meta[2] or 0) + 1
local record = pack(request, now, last_event, number)
if existing_id then
  call('HSET', KEYS[1], ARGV[1], record)
  return record
end

local id = string.format('%d', number)
local sortable_id, status = string.char(96 + #id) .. id, ARGV[4] .. pack(now)
call('HSET', KEYS[1], 'id', id, ARGV[1], record)
if delay > 0 then
  -- A delayed job has the long form, whose later fields have their defaults.
  local due_at, bytes, job_type, priority = now + delay, cmsgpack.unpack(status)
  status = pack({job_type, 'delayed', priority, 0, 0, 0, 0, due_at, 0, 0, now, due_at, 0, now, 0, bytes})
  call('ZADD', KEYS[5], string.format('%d', due_at), sortable_id)
end
call('HSET', KEYS[2], id, status, id .. ':d', ARGV[6])
call('ZADD', KEYS[3], '0', ARGV[5] .. sortable_id)
if key then call('HSET', KEYS[2], key, id, id .. ':k', key) end
if hungry or delay > 0 then
  local last = string.format('%d', last_event + 1)
  local oldest = string.format('%d', math.max(0, last_event + 1 - KEPT_EVENTS))
  local hint = {delay > 0 and 'delayed' or 'ready', 0, string.sub(ARGV[5], 1, -3), ''}
  call('XADD', KEYS[4], 'MINID', oldest, last, 'entry', pack({last_event + 1, now, {hint}}))
  call('HSET', KEYS[1], 'event', last)
  if delay == 0 and hungry ~= 'reader' then call('HDEL', KEYS[1], ARGV[3]) end
end
return record
