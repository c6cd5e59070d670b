-- Who takes part in a workflow, who owns which partition, and each partition's checkpoint. ARGV[1] names what to do, and
-- ARGV[2] is the member that asks.

-- A hash with these fields:
--   version  The format of the state.
--   founder  The first member that the state ever had.
--   shape    What members must agree on.
--   lost     How many members have vanished with partitions.
--   seen     When a member last tried to join or to renew its lease.
--   gap      Present from a gap in those requests until some member has renewed its lease.
local META = KEYS[1]
-- Hashes. Members have the end of their lease. Partitions have their owner, its token and its last write, and their lag.
local MEMBERS, OWNERS, TOKENS, COMMITS, LAGS = KEYS[2], KEYS[3], KEYS[4], KEYS[5], KEYS[6]
-- One partition's checkpoint, a hash whose fields `layout.rs` describes.
local STATE = KEYS[7]

local act, member = {}, ARGV[2]

-- A state of version 1 is a valid one of this version. It gets the new number when it is first written to.
local version = call('HGET', META, 'version')
if version and version ~= VERSION and version ~= '1' then
  return redis.error_reply('ERR the state has format ' .. version .. '; upgrade the program')
end

-- A server that is out of memory refuses a script only at its first write, and only if that write may take memory. This
-- deletes a field that never exists, so that the rest of the script runs. It is for requests that take next to no memory.
local function proceed_when_full()
  call('HDEL', META, 'none')
end

local function is_member()
  return call('HEXISTS', MEMBERS, member) == 1
end

-- Removes a member, and returns whether it had any partition.
local function dismiss(who)
  local owners, had_any = call('HGETALL', OWNERS), false
  for i = 1, #owners, 2 do
    if owners[i + 1] == who then
      had_any = true
      call('HDEL', OWNERS, owners[i])
    end
  end
  call('HDEL', MEMBERS, who)
  return had_any
end

-- Dismisses the members whose lease has ended, and returns the time.
--
-- Members ask several times in each lease. If nobody has asked for longer than `longest_pause`, the server was down or
-- stalled, or its clock has jumped, and no member could have renewed. Every lease is then moved by the excess. Leases
-- follow a clock that was set back too.
local function expire_leases(longest_pause)
  proceed_when_full()
  local time = now()
  local elapsed = time - tonumber(call('HGET', META, 'seen') or time)
  local shift = elapsed < 0 and elapsed or math.max(elapsed - tonumber(longest_pause), 0)
  call('HSET', META, 'seen', format('%d', time))
  if shift > 0 then call('HSET', META, 'gap', 1) end

  local members = call('HGETALL', MEMBERS)
  for i = 1, #members, 2 do
    local who, ends_at = members[i], tonumber(members[i + 1]) + shift
    if ends_at <= time then
      if dismiss(who) then call('HINCRBY', META, 'lost', 1) end
    elseif shift ~= 0 then
      call('HSET', MEMBERS, who, format('%d', ends_at))
    end
  end
  return time
end

-- Gives the member a new lease, and returns the members and partitions.
local function grant_lease(time, lease)
  call('HSET', MEMBERS, member, format('%d', time + lease))
  call('HDEL', META, 'gap')
  local lost, founder = unpack(call('HMGET', META, 'lost', 'founder'))
  return {lost or 0, founder, call('HKEYS', MEMBERS), call('HGETALL', OWNERS), call('HGETALL', LAGS)}
end

-- After a gap nobody joins until the members have shown whether they live. Otherwise dead ones would refuse an edited
-- workflow, count towards its peers, and be taken for a loss that happened after the join.
function act.join(lease, longest_pause, shape)
  local time = expire_leases(longest_pause)
  if not is_member() and call('HLEN', MEMBERS) > 0 then
    if call('HEXISTS', META, 'gap') == 1 then return {'waiting', false} end
    if call('HGET', META, 'shape') ~= shape then return {'refused', false} end
  end
  call('HSET', META, 'shape', shape)
  call('HSETNX', META, 'version', VERSION)
  call('HSETNX', META, 'founder', member)
  return {'joined', grant_lease(time, lease)}
end

-- Partitions follow the named arguments, each with its lag. It returns false to one who is no member.
function act.renew(lease, longest_pause)
  local time = expire_leases(longest_pause)
  if not is_member() then return false end
  if ARGV[5] then call('HSET', LAGS, unpack(ARGV, 5)) end
  return grant_lease(time, lease)
end

function act.leave()
  dismiss(member)
end

function act.claim(partition, token)
  if not is_member() or (call('HGET', OWNERS, partition) or member) ~= member then return 0 end
  proceed_when_full()
  call('HSET', OWNERS, partition, member)
  call('HSET', TOKENS, partition, token)
  call('HSET', COMMITS, partition, 0)
  return 1
end

function act.release(partition)
  if call('HGET', OWNERS, partition) == member then call('HDEL', OWNERS, partition) end
end

-- Returns the next cursor and about `limit` bytes of the checkpoint's fields, or false if the token is outdated.
function act.load(partition, token, cursor, limit)
  if call('HGET', TOKENS, partition) ~= token then return false end
  local fields, room = {}, tonumber(limit)
  repeat
    local found
    cursor, found = unpack(call('HSCAN', STATE, cursor, 'COUNT', 2))
    for _, text in ipairs(found) do
      fields[#fields + 1] = text
      room = room - #text - OVERHEAD
    end
  until cursor == '0' or room <= 0
  return {cursor, fields}
end

-- Changes the checkpoint's fields and appends to streams, all at once. After the named arguments come the entries for each
-- further key, then `set_count` fields with their values, and then the fields to delete.
--
-- A write that is sent again has no second effect. One whose number skips another means that Redis has lost writes.
function act.write(partition, token, number, set_count)
  local last = tonumber(call('HGET', COMMITS, partition) or 0)
  if call('HGET', TOKENS, partition) ~= token or tonumber(number) > last + 1 then return 0 end
  if tonumber(number) <= last then return 1 end
  if call('HGET', OWNERS, partition) ~= member then return 0 end
  for i = 8, #KEYS do check_stream(KEYS[i]) end
  call('HLEN', STATE)

  -- A write that only deletes may be the one that makes room.
  if #KEYS == 7 and set_count == '0' then proceed_when_full() end
  call('HSET', COMMITS, partition, number)
  if version ~= VERSION then call('HSET', META, 'version', VERSION) end
  for i = 8, #KEYS do append(KEYS[i], ARGV[i - 1]) end
  local first_set = #KEYS
  local first_deleted = first_set + 2 * set_count
  for i = first_set, first_deleted - 1, 2 do call('HSET', STATE, ARGV[i], ARGV[i + 1]) end
  for i = first_deleted, #ARGV do call('HDEL', STATE, ARGV[i]) end
  return 1
end

return act[ARGV[1]](ARGV[3], ARGV[4], ARGV[5], ARGV[6])
