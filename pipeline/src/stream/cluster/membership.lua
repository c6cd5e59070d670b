-- Tracks the members of a workflow, and which of them owns each partition. This follows `redis_state/prelude.lua`, which
-- describes the keys.

local function is_member()
  return call('HEXISTS', MEMBERS, member) == 1
end

-- Removes a member, and returns whether it had any partition.
local function remove_member(name)
  local owners, had_partitions = call('HGETALL', OWNERS), false
  for i = 1, #owners, 2 do
    if owners[i + 1] == name then
      had_partitions = true
      call('HDEL', OWNERS, owners[i])
    end
  end
  call('HDEL', MEMBERS, name)
  return had_partitions
end

-- Removes the members whose lease has ended, and returns the time.
--
-- Members ask several times in each lease. If nobody has asked for longer than `longest_pause`, the server was down or
-- stalled, or its clock has jumped, and no member could have renewed. Every lease is then moved by the excess. Leases
-- follow a clock that was set back too.
local function expire_leases(longest_pause)
  allow_when_out_of_memory()
  local time = now()
  local elapsed = time - tonumber(call('HGET', META, 'seen') or time)
  local shift = elapsed < 0 and elapsed or math.max(elapsed - tonumber(longest_pause), 0)
  call('HSET', META, 'seen', format('%d', time))
  if shift > 0 then call('HSET', META, 'gap', 1) end

  local members = call('HGETALL', MEMBERS)
  for i = 1, #members, 2 do
    local name, ends_at = members[i], tonumber(members[i + 1]) + shift
    if ends_at <= time then
      if remove_member(name) then call('HINCRBY', META, 'lost', 1) end
    elseif shift ~= 0 then
      call('HSET', MEMBERS, name, format('%d', ends_at))
    end
  end
  return time
end

-- Gives the member a new lease, and returns the members and partitions.
local function grant_lease(time, lease)
  call('HSET', MEMBERS, member, format('%d', time + lease))
  call('HDEL', META, 'gap')
  local lost, state_id = unpack(call('HMGET', META, 'lost', 'founder'))
  return {lost or 0, state_id, call('HKEYS', MEMBERS), call('HGETALL', OWNERS), call('HGETALL', LAGS)}
end

-- After a gap nobody joins until the members have shown whether they live. Otherwise dead ones would refuse an edited
-- workflow, count towards its peers, and be taken for a loss that happened after the join.
function commands.join(lease, longest_pause, shape)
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

-- Renews the lease, or returns false if the caller is no member. Pairs of a partition and its lag follow the named
-- arguments.
function commands.renew(lease, longest_pause)
  local time = expire_leases(longest_pause)
  if not is_member() then return false end
  if ARGV[5] then call('HSET', LAGS, unpack(ARGV, 5)) end
  return grant_lease(time, lease)
end

function commands.leave()
  remove_member(member)
end

-- Makes the member the owner of a partition that has no other. The new token fences off all earlier owners.
function commands.claim(partition, token)
  if not is_member() or (call('HGET', OWNERS, partition) or member) ~= member then return 0 end
  allow_when_out_of_memory()
  call('HSET', OWNERS, partition, member)
  call('HSET', TOKENS, partition, token)
  call('HSET', COMMITS, partition, 0)
  return 1
end

-- Gives up a partition, if the member owns it.
function commands.release(partition)
  if call('HGET', OWNERS, partition) == member then call('HDEL', OWNERS, partition) end
end

return commands[ARGV[1]](ARGV[3], ARGV[4], ARGV[5], ARGV[6])
