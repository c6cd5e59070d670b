-- Who takes part in a workflow, who owns which partition, and each partition's checkpoint. ARGV[1] names what to do, and
-- ARGV[2] is the member that asks.

-- A hash: version; founder; shape, which members must agree on; and lost, which counts members that vanished with partitions.
local META = KEYS[1]
-- Hashes. Members have the end of their lease. Partitions have their owner, its token and its last commit, and their lag.
local MEMBERS, OWNERS, TOKENS, COMMITS, LAGS = KEYS[2], KEYS[3], KEYS[4], KEYS[5], KEYS[6]
-- One partition's checkpoint, a hash: #PART is how many blocks the part has, and N:PART is one of them.
local STATE = KEYS[7]

local act, member = {}, ARGV[2]

local version = call('HGET', META, 'version')
if version and version ~= VERSION then return redis.error_reply('ERR the state has format ' .. version .. '; upgrade the program') end

local function is_live(who)
  return tonumber(call('HGET', MEMBERS, who) or 0) > now()
end

-- It says whether the member had any partition.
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

-- Joins, or renews the lease. After these come partitions, each with its lag.
function act.beat(lease, shape)
  local members, time = call('HGETALL', MEMBERS), now()
  for i = 1, #members, 2 do
    if tonumber(members[i + 1]) <= time and dismiss(members[i]) then call('HINCRBY', META, 'lost', 1) end
  end
  local is_new = call('HEXISTS', MEMBERS, member) == 0
  if is_new and call('HLEN', MEMBERS) > 0 and call('HGET', META, 'shape') ~= shape then return false end
  if is_new then call('HSET', META, 'version', VERSION, 'shape', shape) end
  call('HSET', MEMBERS, member, format('%d', time + lease))
  if ARGV[5] then call('HSET', LAGS, unpack(ARGV, 5)) end
  call('HSETNX', META, 'founder', member)
  local lost, founder = unpack(call('HMGET', META, 'lost', 'founder'))
  return {is_new and 1 or 0, lost or 0, founder, call('HKEYS', MEMBERS), call('HGETALL', OWNERS), call('HGETALL', LAGS)}
end

function act.leave()
  dismiss(member)
end

function act.claim(partition, token)
  if not is_live(member) or (call('HGET', OWNERS, partition) or member) ~= member then return 0 end
  call('HSET', OWNERS, partition, member)
  call('HSET', TOKENS, partition, token)
  call('HSET', COMMITS, partition, 0)
  return 1
end

function act.release(partition)
  if call('HGET', OWNERS, partition) == member then call('HDEL', OWNERS, partition) end
end

-- After its number come a parcel for each further key, and then the parts: a name, whether it is whole, how many blocks,
-- and those. One that is sent again has no second effect. One after a gap means that Redis has lost writes.
function act.commit(partition, token, number)
  local last = tonumber(call('HGET', COMMITS, partition) or 0)
  if call('HGET', TOKENS, partition) ~= token or tonumber(number) > last + 1 then return 0 end
  if tonumber(number) <= last then return 1 end
  if call('HGET', OWNERS, partition) ~= member or not is_live(member) then return 0 end
  for i = 8, #KEYS do check_stream(KEYS[i]) end
  call('HLEN', STATE)

  call('HSET', COMMITS, partition, number)
  for i = 8, #KEYS do append(KEYS[i], ARGV[i - 2]) end
  local at = #KEYS - 1
  while ARGV[at] do
    local part, added = ARGV[at], tonumber(ARGV[at + 2])
    local had = tonumber(call('HGET', STATE, '#' .. part) or 0)
    local kept = ARGV[at + 1] == '1' and 0 or had
    for i = 1, added do call('HSET', STATE, (kept + i) .. ':' .. part, ARGV[at + 2 + i]) end
    for i = kept + added + 1, had do call('HDEL', STATE, i .. ':' .. part) end
    call('HSET', STATE, '#' .. part, kept + added)
    at = at + 3 + added
  end
  return 1
end

return act[ARGV[1]](ARGV[3], ARGV[4], ARGV[5])
