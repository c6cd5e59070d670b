-- Returns the position of each reader in the hash of a stream's readers, and the set of those that have a state. A
-- value is the id of the last entry that its reader is done with. For a reader without a state, the time at which the
-- value expires follows the id. Expired values are deleted.
local function reader_positions(key)
  local fields, positions, has_state = call('HGETALL', key), {}, {}
  for i = 1, #fields, 2 do
    local reader = fields[i]
    local id, expiry = string.match(fields[i + 1], '^(%d+%-%d+) ?(%d*)$')
    if id and expiry ~= '' and tonumber(expiry) < now() then
      call('HDEL', key, reader)
    else
      -- A value that cannot be read keeps the whole stream.
      positions[reader] = id or '0-0'
      has_state[reader] = expiry == ''
    end
  end
  return positions, has_state
end

