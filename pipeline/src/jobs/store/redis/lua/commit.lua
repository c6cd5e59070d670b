-- The end of the general script that writes. It applies the changes to the working copies, and then writes those.

local function apply_changes(changes)
  local ids = {}
  for _, change in ipairs(changes) do
    if change.id then
      change.id = integer_text(change.id)
      ids[#ids + 1] = change.id
    end
  end
  prefetch_job_fields(ids)
  for _, change in ipairs(changes) do
    if change.op == 'complete' then
      complete_batch(change)
    elseif change.id then
      add_reply(change_job(change))
    else
      add_reply(queue_changes[change.op](change))
    end
  end
end

local function write_recent_claims()
  local kept, has_changed = {}, false
  for _, claim in ipairs(recent_claims) do
    if claim.has_changed then claim.ids, has_changed = pack(claim.jobs), true end
    claim.jobs, claim.has_changed = nil, nil
    if claim.count > 0 then kept[#kept + 1] = claim end
  end
  if has_changed then meta_fields.pending.claims = kept[1] ~= nil and pack(kept) end
end

local function has_pending_writes()
  for _, pending in pairs(scores) do
    if next(pending) then return true end
  end
  return next(meta_fields.pending) or next(job_fields.pending) or event_count > 0
end

local function flush_hash(hash)
  local set, deleted, length = {}, {}, 0
  for field, value in pairs(hash.pending) do
    if value then
      set[length + 1], set[length + 2], length = field, value, length + 2
    else
      deleted[#deleted + 1] = field
    end
  end
  call_in_chunks('HSET', hash.key, set)
  call_in_chunks('HDEL', hash.key, deleted)
end

local function flush_sorted_set(key, pending)
  local added, removed, length = {}, {}, 0
  for member, score in pairs(pending) do
    if score then
      added[length + 1], added[length + 2], length = score, member, length + 2
    else
      removed[#removed + 1] = member
    end
  end
  call_in_chunks('ZADD', key, added)
  call_in_chunks('ZREM', key, removed)
end

-- Marks the store as having this format, and gives each key its placeholder.
local function create_keys()
  meta_fields.pending.version, job_fields.pending[''] = integer_text(VERSION), ''
  if version == 1 then meta_fields.pending.refile_from = '' end
  for _, key in ipairs({INDEX, PAUSED, GROUPS, WORKERS}) do scores[key][''] = '0' end
  for _, key in ipairs({DUE, DUE_GROUPS, SCHEDULES, EXPIRIES}) do scores[key][''] = '+inf' end
end

local stored_work_time = work_time
apply_changes(unpack_value(ARGV[3]))
for id, job in pairs(changed_jobs) do job_fields.pending[id] = pack_status(job) end
write_groups()
write_types()
write_recent_claims()
write_history()
gaps.write()
if work_time > stored_work_time then meta_fields.pending.work_time = integer_text(work_time) end

local packed_replies = pack(replies)
local response = {last_event, packed_replies, get_job_fields(definition_fields)}
local has_older_format = version > 0 and version < VERSION
if not has_pending_writes() and not has_older_format then return response end

local newest_event = last_event + event_count
meta_fields.pending[sender] = pack(request, now, last_event, packed_replies)
if not last_request then scores[EXPIRIES][sender] = integer_text(now + SENDER_MEMORY) end
if event_count > 0 then meta_fields.pending.event = integer_text(newest_event) end
if version < VERSION then create_keys() end
local lacks_event_stream = version < VERSION and call('EXISTS', EVENTS) == 0

-- A full server refuses a script only at its first write, and only if that may take memory. A write that adds jobs is
-- thus refused whole. Any other starts with a deletion, so that it goes through and can make room.
if not adds_jobs then call('HDEL', META, '') end
flush_hash(meta_fields)
flush_hash(job_fields)
remove_taken_members()
call_in_chunks('ZADD', INDEX, completed_members)
call_in_chunks('ZADD', DUE, completed_timers)
for key, pending in pairs(scores) do
  if next(pending) then flush_sorted_set(key, pending) end
end
if lacks_event_stream then call('XADD', EVENTS, 'MAXLEN', 0, '0-1', 'entry', '') end
if event_count > 0 then
  for _, run in ipairs(event_runs) do run[2] = table.concat(run[2], ' ') end
  local oldest = integer_text(math.max(0, newest_event - KEPT_EVENTS))
  call('XADD', EVENTS, 'MINID', oldest, integer_text(newest_event), 'entry', pack({newest_event, now, event_runs}))
end
return response
