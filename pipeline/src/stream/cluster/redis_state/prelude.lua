-- The keys of a workflow's state, and the start of each script that uses them. ARGV[1] names one of the script's
-- `commands`, and ARGV[2] is the member that asks.

-- A hash with these fields:
--   version  The format of the state.
--   founder  The first member that the state ever had, which serves as the id of the state.
--   shape    What members must agree on.
--   lost     How many members have vanished with partitions.
--   seen     When a member last tried to join or to renew its lease.
--   gap      Present from a gap in those requests until some member has renewed its lease.
local META = KEYS[1]
-- These are hashes. MEMBERS maps a member to the end of its lease. The others map a partition to its owner, the owner's
-- fencing token, the number of the owner's last write, and the partition's lag.
local MEMBERS, OWNERS, TOKENS, COMMITS, LAGS = KEYS[2], KEYS[3], KEYS[4], KEYS[5], KEYS[6]
-- One partition's checkpoint, a hash whose fields `redis_checkpoints/layout.rs` describes.
local STATE = KEYS[7]

local commands, member = {}, ARGV[2]

-- A state of version 1 is a valid one of this version. It gets the new number when it is first written to.
local version = call('HGET', META, 'version')
if version and version ~= VERSION and version ~= '1' then
  return redis.error_reply('ERR the state has format ' .. version .. '; upgrade the program')
end

-- A server that is out of memory refuses a script only at its first write, and only if that write may take memory. This
-- deletes a field that never exists, so that the rest of the script runs. It is for requests that take next to no memory.
local function allow_when_out_of_memory()
  call('HDEL', META, 'none')
end
